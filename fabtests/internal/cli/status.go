package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/go-ofi/gofabric/fabric"
)

// The exit statuses. Most are Linux's error numbers, on every system, as scripts for the C programs expect.
const (
	StatusUsage       = 1
	StatusBadData     = 5
	StatusNoMemory    = 12
	StatusDenied      = 13
	StatusInvalid     = 22
	StatusNoData      = 61 // no provider, or a timeout
	StatusBadMessage  = 74
	StatusUnsupported = 95
	StatusInUse       = 98
	StatusAborted     = 103
	StatusPeerGone    = 107
	StatusRefused     = 111
	StatusInterrupted = 130
)

type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

// Fail returns an error that ends the program with this status. The format may use %w.
func Fail(status int, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

// Status returns the exit status for err.
func Status(err error) int {
	var known statusError
	switch {
	case err == nil, errors.Is(err, ErrHelp):
		return 0
	case errors.As(err, &known):
		return known.status
	case errors.Is(err, fabric.ErrNoProvider):
		return StatusNoData
	case errors.Is(err, syscall.EADDRINUSE):
		return StatusInUse
	case errors.Is(err, fabric.ErrRejected):
		return StatusRefused
	case errors.Is(err, fabric.ErrUnreachable), errors.Is(err, io.EOF):
		return StatusPeerGone
	case errors.Is(err, fabric.ErrAccess):
		return StatusDenied
	case errors.Is(err, fabric.ErrTruncated):
		return StatusBadMessage
	case errors.Is(err, fabric.ErrUnsupported):
		return StatusUnsupported
	case errors.Is(err, fabric.ErrInvalid):
		return StatusInvalid
	}
	return StatusUsage
}

// Say writes a line for a person.
func Say(w io.Writer, who, format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	_, _ = fmt.Fprintf(w, "%s: %s\n", who, strings.Join(lines, "\n"))
}

// Printable escapes what a terminal would interpret, in text that a user or a peer chose.
func Printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}
