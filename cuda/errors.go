package cuda

import (
	"fmt"

	"github.com/go-ofi/gofabric/cuda/internal/libcuda"
	"github.com/go-ofi/gofabric/fabric"
)

// Errors match these through [errors.Is]. A bad argument matches [fabric.ErrInvalid], and a use after Close
// [fabric.ErrClosed].
var (
	// ErrUnavailable says that this build or this host can use no GPU. The text has the reason and the remedy.
	ErrUnavailable = libcuda.ErrUnavailable
	// ErrNoMemory says that the driver ran out of device memory or of pinned host memory.
	ErrNoMemory = libcuda.ErrNoMemory
)

func failed(op string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cuda: %s: %w", op, err)
}

func invalid(op, format string, args ...any) error {
	return failed(op, fmt.Errorf("%w: %s", fabric.ErrInvalid, fmt.Sprintf(format, args...)))
}
