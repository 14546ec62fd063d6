package fabnet

import (
	"context"
	"errors"
	"syscall"
)

// network is the Net of every *net.OpError.
const network = "fabnet"

// socketError is a provider's error, and what a socket would have said in its place.
type socketError struct{ like, cause error }

func (e *socketError) Error() string   { return e.like.Error() + ": " + e.cause.Error() }
func (e *socketError) Unwrap() []error { return []error{e.like, e.cause} }

// Timeout is what net.OpError asks for.
func (e *socketError) Timeout() bool { return errors.Is(e.like, context.DeadlineExceeded) }

func reset(cause error) error      { return &socketError{syscall.ECONNRESET, cause} }
func brokenPipe(cause error) error { return &socketError{syscall.EPIPE, cause} }
