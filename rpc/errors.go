package rpc

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ErrNotRun matches the error of a call that no handler saw or will see, which is safe to repeat. After any
// other error the handler may have run.
var ErrNotRun = errors.New("the call was not run")

// The codes that this package gives. Negative ones are reserved for it.
const (
	CodeUnknownMethod = -1 // the error also matches ErrNotRun
	CodeShuttingDown  = -2 // the error also matches ErrNotRun
	CodePanic         = -3 // the handler panicked, or ended its goroutine
	CodeReplyTooLong  = -4 // the handler's reply exceeded MaxReply
)

// Error is a handler's error, as the caller gets it. A handler may return or wrap one, to set the code.
// Any other error, and one with a negative code, arrives with code 0.
type Error struct {
	Code int
	// Message is cut to 4 KiB on its way.
	Message string
}

// Error quotes a message that is not plain text, since it comes from a peer.
func (e *Error) Error() string {
	if !utf8.ValidString(e.Message) || strings.ContainsFunc(e.Message, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(e.Message)
	}
	if e.Message == "" {
		return fmt.Sprint("error code ", e.Code)
	}
	return e.Message
}

// asError drops a reserved code, as from a call that the handler made itself. It would say that this one had not run.
func asError(err error) *Error {
	e, ok := errors.AsType[*Error](err)
	switch {
	case !ok:
		return &Error{Message: err.Error()}
	case error(e) == err: //nolint:errorlint // whether it is wrapped
		return &Error{max(e.Code, 0), e.Message}
	}
	return &Error{max(e.Code, 0), err.Error()}
}

func notRun(cause error) error { return fmt.Errorf("%w: %w", ErrNotRun, cause) }

var errProtocol = errors.New("the peer does not keep to version 1 of package rpc's protocol")
