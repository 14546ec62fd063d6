//go:build ofi && linux && cgo

package ofi

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// remoteAccessStatus is IBV_WC_REM_ACCESS_ERR.
const remoteAccessStatus = 10

// explain turns a failed completion into an error of ours.
func (o *operation) explain(r *libfabric.Result) error {
	var said error = r.Err
	if r.Detail != "" && r.Detail != said.Error() {
		said = fmt.Errorf("%w (%s)", said, fault.Text(r.Detail))
	}
	e, access := o.ep, o.kind() >= driver.OpWrite
	denied := r.Err == libfabric.ErrAccess || r.Err == libfabric.ErrInvalid || r.Err == libfabric.ErrNoKey ||
		r.Err == libfabric.ErrKeyRejected || e.domain.rdmaCM && r.ProviderErrno == remoteAccessStatus
	switch {
	case r.Err == libfabric.ErrCanceled && o.cause != nil:
		e.withdrawn = o.serial
		return o.cause
	case r.Err == libfabric.ErrTruncated && o.kind().Receives():
		return fault.New(fault.ErrTruncated, "it exceeds the receive's %d bytes", o.request.Len)
	case r.Err == libfabric.ErrNoMessage:
		return fault.ErrNoMessage
	case r.Err == libfabric.ErrNoSys || r.Err == libfabric.ErrNotSupported:
		return fault.New(fault.ErrUnsupported, "C libfabric says: %w", said)
	case access && denied:
		return fault.New(fault.ErrAccess, "C libfabric says: %w; check the Remote, the range and the region's permissions", said)
	case r.Err == libfabric.ErrInvalid:
		return fault.Invalid("C libfabric says: %w", said)
	}
	// Whatever else fails on a connection ends it.
	e.broken = e.connection != nil
	switch {
	case access:
		return fault.New(fault.ErrUnreachable, "the connection failed, which may be the answer to a bad key or range: %w", said)
	case e.broken && o.kind().Receives() && r.Err == libfabric.ErrCanceled:
		return io.EOF
	}
	return fault.New(fault.ErrUnreachable, "the connection failed: %w", said)
}

func (e *endpoint) wrap(o *operation, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // callers compare it
		return err
	}
	name := ""
	if o.peer != nil {
		name = o.peer.name
	}
	return fault.Wrap(e.domain.info.Provider, o.kind().String(), name, err)
}

func explainOpen(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, libfabric.ErrAddrInUse), errors.Is(err, libfabric.ErrBusy):
		return fault.Invalid("%w (%w); choose another port, or 0 for any", unix.EADDRINUSE, err)
	case errors.Is(err, libfabric.ErrAddrNotAvail):
		return fault.Invalid("%w; Source must be an address of this host", err)
	case errors.Is(err, libfabric.ErrNoMemory):
		return fmt.Errorf("%w%s", err, memlockAdvice())
	}
	return fmt.Errorf("%w; FI_LOG_LEVEL=warn makes C libfabric say more", err)
}

func explainRegister(err error, size int, key uint64) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, libfabric.ErrNoKey), errors.Is(err, libfabric.ErrKeyRejected):
		return fault.Invalid("the key %#x is in use, or not one that the provider takes: %w", key, err)
	case errors.Is(err, libfabric.ErrNoMemory):
		return fault.Invalid("cannot register %d bytes: %w%s", size, err, memlockAdvice())
	}
	return fault.Invalid("cannot register %d bytes: %w; they must be host memory that allows the access", size, err)
}

func memlockAdvice() string {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return ""
	}
	return fmt.Sprintf("; the memlock limit is %d bytes, and ulimit -l raises it", limit.Cur)
}

// warn logs a failure that no caller is there to hear of.
func (d *domain) warn(doing string, err error) {
	if err != nil {
		d.logger.Warn("C libfabric failed", "while", doing, "error", err)
	}
}
