// Package fault holds the library's error values, below every package that returns them.
package fault

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The sentinels. Package fabric exports and documents them.
var (
	ErrAgain       = errors.New("queue is full")
	ErrTruncated   = errors.New("message truncated")
	ErrCanceled    = errors.New("operation canceled")
	ErrAborted     = errors.New("operation aborted")
	ErrUnreachable = errors.New("peer unreachable")
	ErrRejected    = errors.New("connection rejected")
	ErrAccess      = errors.New("remote access denied")
	ErrUnsupported = errors.New("not supported")
	ErrNoProvider  = errors.New("no provider matches")
	ErrInvalid     = errors.New("invalid argument")
	ErrNoMessage   = errors.New("no matching message")
	ErrClosed      = net.ErrClosed
)

// New returns an error that matches kind and adds a cause to it. The format may use %w.
func New(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %w", kind, fmt.Errorf(format, args...))
}

// Invalid reports misuse of the API.
func Invalid(format string, args ...any) error { return New(ErrInvalid, format, args...) }

// Canceled reports an operation that was withdrawn for a reason, and had no effect.
func Canceled(reason error) error { return canceledError{reason} }

// Waiting adds to a cause from Canceled what the operation was waiting for.
func Waiting(cause error, what string) error {
	if canceled := (canceledError{}); errors.As(cause, &canceled) {
		return Canceled(fmt.Errorf("%w, while waiting for %s", canceled.reason, what))
	}
	return cause
}

// Aborted is for an operation that had started when it met the cause, which may be from Canceled.
func Aborted(cause error) error {
	if canceled := (canceledError{}); errors.As(cause, &canceled) {
		cause = canceled.reason
	}
	return New(ErrAborted, "it had started, and may have had some or all of its effect: %w", cause)
}

type canceledError struct{ reason error }

func (e canceledError) Error() string   { return ErrCanceled.Error() + ": " + e.reason.Error() }
func (e canceledError) Unwrap() []error { return []error{ErrCanceled, e.reason} }

// Closed reports that the named object is closed. It matches ErrClosed without its
// text, which speaks of network connections.
func Closed(object string) error { return closedError(object) }

type closedError string

func (e closedError) Error() string { return "the " + string(e) + " is closed" }
func (closedError) Unwrap() error   { return ErrClosed }

// Error puts a cause in its context.
type Error struct {
	Provider string
	Op       string
	Peer     string
	Err      error
}

// Wrap adds context to err, unless it is nil or has its context already.
func Wrap(provider, op, peer string, err error) error {
	if _, wrapped := err.(*Error); wrapped || err == nil { //nolint:errorlint // only the outermost counts
		return err
	}
	return &Error{Provider: provider, Op: op, Peer: peer, Err: err}
}

func (e *Error) Error() string {
	text := "gofabric"
	for _, part := range []string{e.Provider, e.Op, Text(e.Peer)} {
		if part != "" {
			text += " " + part
		}
	}
	return text + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Text makes s, which a user or a peer chose, safe to print: it is quoted if it holds
// anything that a terminal or a log reader would interpret.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return s
	}
	return strconv.Quote(s)
}
