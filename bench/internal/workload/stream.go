//go:build linux

package workload

const answerSize = 4

// stream is the loop of fi_rdm_tagged_bw. In bulk, the whole run is one window.
func stream(s Spec, channels []channel) (Result, error) {
	message, answer := buffer(s.Size), buffer(answerSize)
	each, last := channels[0].send, channels[0].recv
	if s.Server {
		each, last = last, each
	}
	return timed(s, 1, func(n int) error {
		window := Window
		if s.Pattern == Bulk {
			window = max(n, 1)
		}
		for range n / window {
			for range window {
				if err := each(message); err != nil {
					return err
				}
			}
			if err := last(answer); err != nil {
				return err
			}
		}
		return nil
	})
}
