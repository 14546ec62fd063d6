package fabric

import "github.com/go-ofi/gofabric/internal/fault"

// Errors match these through [errors.Is]. Their text adds the operation, the provider, the peer,
// the cause and, where one is known, a remedy.
var (
	// ErrAgain says that a queue is full, and nothing else (FI_EAGAIN). The call had no effect.
	// [Endpoint.Ready] waits for room. It is returned bare, so == finds it too.
	ErrAgain = fault.ErrAgain
	// ErrTruncated says that a message was longer than its receive (FI_ETRUNC). The entry has what
	// fitted, and the full length.
	ErrTruncated = fault.ErrTruncated
	// ErrCanceled says that an operation was withdrawn and had no effect (FI_ECANCELED).
	ErrCanceled = fault.ErrCanceled
	// ErrAborted says that an operation had started when it was canceled or its device failed, and may have had
	// some or all of its effect.
	ErrAborted = fault.ErrAborted
	// ErrUnreachable says that the peer is absent, dead or silent, or has closed.
	ErrUnreachable = fault.ErrUnreachable
	// ErrRejected says that the peer refused the connection (FI_ECONNREFUSED).
	ErrRejected = fault.ErrRejected
	// ErrAccess says that a remote access had a bad key, range or permission (FI_EACCES), or that the
	// two ends do not trust each other.
	ErrAccess = fault.ErrAccess
	// ErrUnsupported says that the provider or the peer cannot do this (FI_EOPNOTSUPP).
	ErrUnsupported = fault.ErrUnsupported
	// ErrNoProvider says that no provider suits the hints (FI_ENODATA). The text has each one's reason.
	ErrNoProvider = fault.ErrNoProvider
	// ErrInvalid says that an argument or a setting is wrong (FI_EINVAL).
	ErrInvalid = fault.ErrInvalid
	// ErrNoMessage says that a [Peek] found nothing (FI_ENOMSG).
	ErrNoMessage = fault.ErrNoMessage
	// ErrClosed says that an object is closed. It is [net.ErrClosed].
	ErrClosed = fault.ErrClosed
)

var errNoContext = fault.Invalid("the context is nil")

func errNotOpened(object string) error {
	return fault.Invalid("this %s was never opened", object)
}

// orZero lets a getter of a nil object return another that was never opened, whose methods say so.
func orZero[T any](object *T) *T {
	if object == nil {
		return new(T)
	}
	return object
}
