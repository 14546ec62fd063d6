//go:build linux

package workload

const answerSize = 4

// stream is the loop of fi_rdm_tagged_bw.
func stream(s Spec, channels []channel) (Result, error) {
	message, answer := buffer(s.Size), buffer(answerSize)
	each, last := channels[0].send, channels[0].recv
	if s.Server {
		each, last = last, each
	}
	return timed(s, 1, func(n int) error {
		for range n / Window {
			for range Window {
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
