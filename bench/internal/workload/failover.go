//go:build linux

package workload

import (
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// afterFault is how many messages follow the fault, so that one of them meets it.
const afterFault = 4

// failOver sends until two cards carry the messages, and then goes on while one of them fails.
func failOver(m *meeting) (r Result, err error) {
	channel, message := &blocking{m.peer}, buffer(m.Size)
	for message[0] = 0; m.Server && message[0] == 0 && err == nil; { // the last one starts with 1
		if err = channel.recv(message); err == nil {
			err = channel.send(nil)
		}
	}
	if m.Server {
		return r, err
	}
	exchange := func() error {
		began := time.Now()
		err := channel.send(message)
		if err == nil {
			err = channel.recv(nil)
		}
		r.Usec = max(r.Usec, microseconds(time.Since(began)))
		return err
	}
	for err == nil && cardsInUse(m.ep) < 2 {
		err = exchange()
	}
	if err != nil {
		return r, err
	}
	failed := make(chan error, 1)
	go func() { failed <- runFault(m) }()
	for r.Usec = 0; len(failed) == 0 && err == nil; {
		err = exchange()
	}
	for left := afterFault; left > 0 && err == nil; left-- {
		if left == 1 {
			message[0] = 1
		}
		err = exchange()
	}
	if faultErr := <-failed; faultErr != nil {
		return r, faultErr
	}
	return r, err
}

func cardsInUse(ep *fabric.Endpoint) (n int) {
	for _, p := range ep.Peers() {
		n += len(slices.DeleteFunc(p.Paths, func(path fabric.PathStats) bool { return path.Err != nil }))
	}
	return n
}

func runFault(m *meeting) error {
	if out, err := exec.CommandContext(m.ctx, m.Fault[0], m.Fault[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%q: %w: %s", m.Fault, err, out)
	}
	return nil
}
