//go:build verbs && cgo && linux

package verbs

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// gone is what epoll says, for ever, of the descriptors of a device that was removed.
const gone = unix.EPOLLERR | unix.EPOLLHUP

// health handles the device's asynchronous events.
type health struct{ *transport }

func (t health) Ready(events uint32) {
	for !t.removed {
		change, port, err := t.domain.NextChange()
		switch {
		case errors.Is(err, syscall.EAGAIN) && events&gone == 0, errors.Is(err, syscall.EINTR):
			return
		case err != nil, change == rdma.DeviceFailed:
			t.loseDevice()
		case port != t.home.port:
		case change == rdma.PortDown:
			t.suffer(fmt.Errorf("port %d of RDMA device %s is down; check its cable and its network interface", port, t.home.device))
		case change == rdma.PortUp:
			t.trouble = nil
		}
	}
}

func (t *transport) loseDevice() {
	if !t.removed {
		t.removed = true
		t.events.Remove(t.domain.FD())
		t.events.Remove(t.domain.HealthFD())
		t.suffer(fmt.Errorf("%s: %w", t.home.device, errRemoved))
	}
}

func (t *transport) suffer(cause error) {
	t.logger.Error("verbs has lost its connections", "reason", cause)
	t.trouble = cause
	t.failAll(cause)
}

// checkHealth runs without the lock.
func (t *transport) checkHealth() error {
	t.loop.Lock()
	defer t.loop.Unlock()
	health{t}.Ready(0)
	return t.trouble
}
