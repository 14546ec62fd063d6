package fabnet

import (
	"errors"
	"io"
	"net"
	"syscall"
)

// network is the Net of every *net.OpError.
const network = "fabnet"

// socketError is a provider's error, and what a socket would have said in its place.
type socketError struct{ like, cause error }

func (e *socketError) Error() string {
	if errors.Is(e.cause, e.like) {
		return e.cause.Error()
	}
	return e.like.Error() + ": " + e.cause.Error()
}

func (e *socketError) Unwrap() error { return e.like }

// Is hides the io.EOF with which a provider tells of a peer that has closed, since programs take it for success.
func (e *socketError) Is(target error) bool { return target != io.EOF && errors.Is(e.cause, target) }

// Timeout is what net.OpError asks for.
func (e *socketError) Timeout() bool {
	timeout, ok := errors.AsType[net.Error](e.like)
	return ok && timeout.Timeout()
}

func reset(cause error) error      { return &socketError{syscall.ECONNRESET, cause} }
func brokenPipe(cause error) error { return &socketError{syscall.EPIPE, cause} }
