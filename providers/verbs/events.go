//go:build verbs && cgo && linux

package verbs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// watcher waits for an ID's events in Go's poller, and so holds no thread.
type watcher struct {
	id   *rdma.ID
	file *os.File // closing it ends a wait
}

func watch(id *rdma.ID) (watcher, error) {
	// The file closes its descriptor, and so does the ID.
	fd, err := unix.FcntlInt(uintptr(id.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return watcher{}, fmt.Errorf("watching rdma_cm: %w", fault.Remedy(err))
	}
	return watcher{id, os.NewFile(uintptr(fd), "rdma_cm")}, nil
}

func (w watcher) next() (e rdma.Event, err error) {
	raw, err := w.file.SyscallConn()
	if err != nil {
		return e, err
	}
	if ended := raw.Read(func(uintptr) bool {
		e, err = w.id.NextEvent()
		return !errors.Is(err, syscall.EAGAIN)
	}); ended != nil {
		return e, ended
	}
	return e, err
}

// awaitEvent returns the next event of a dial.
func awaitEvent(ctx context.Context, id *rdma.ID, deadline time.Time) (rdma.Event, error) {
	w, err := watch(id)
	if err != nil {
		return rdma.Event{}, err
	}
	defer func() { _ = w.file.Close() }()
	if err := w.file.SetReadDeadline(deadline); err != nil {
		return rdma.Event{}, err
	}
	defer context.AfterFunc(ctx, func() { _ = w.file.SetReadDeadline(time.Unix(1, 0)) })()
	e, err := w.next()
	switch {
	case ctx.Err() != nil:
		return e, ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return e, fmt.Errorf("%w: no answer to the handshake; check that the peer runs, and that its address is on an RDMA port",
			syscall.ETIMEDOUT)
	}
	return e, err
}
