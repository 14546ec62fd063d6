package group

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-ofi/gofabric/fabric"
)

// failure matches its kind, one of fabric's sentinels, without repeating that one's text.
type failure struct{ kind, detail error }

func errorf(kind error, format string, args ...any) *failure {
	return &failure{kind, fmt.Errorf(format, args...)}
}

func (f *failure) Error() string   { return "gofabric group: " + f.detail.Error() }
func (f *failure) Unwrap() []error { return []error{f.kind, f.detail} }

// withEnd adds to err that ctx has ended, if it has.
func withEnd(ctx context.Context, err error) error {
	if ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w (%w)", err, ctx.Err())
}

// A note is a failure on its way to other ranks: a letter for the kind, and then the text.
const maxNoteLen = 1024

var kindLetters = map[byte]error{
	'U': fabric.ErrUnreachable, 'R': fabric.ErrRejected, 'I': fabric.ErrInvalid, 'A': fabric.ErrAborted,
}

func (f *failure) note() string {
	letter := byte('U')
	for l, kind := range kindLetters {
		if errors.Is(f.kind, kind) {
			letter = l
		}
	}
	note := string(letter) + f.detail.Error()
	return strings.ToValidUTF8(note[:min(len(note), maxNoteLen)], "")
}

func parseNote(note string) *failure {
	if note == "" || kindLetters[note[0]] == nil {
		return errorf(fabric.ErrUnreachable, "another rank reported a failure that cannot be read: %q", note)
	}
	return &failure{kindLetters[note[0]], errors.New(printable(note[1:]))}
}

// printable quotes a peer's text if it holds anything that a terminal would interpret.
func printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return s
	}
	return strconv.Quote(s)
}

// missing says which ranks are not there, as in "ranks 2, 5 of 8 are missing".
func missing(size int, present func(rank int) bool) string {
	const most = 16
	var listed []string
	count := 0
	for rank := range size {
		if present(rank) {
			continue
		}
		if count++; count <= most {
			listed = append(listed, strconv.Itoa(rank))
		}
	}
	list := strings.Join(listed, ", ")
	switch {
	case count == 0:
		return "no rank is known to be missing"
	case count == 1:
		return fmt.Sprintf("rank %s of %d is missing", list, size)
	case count > most:
		list += fmt.Sprintf(" and %d more", count-most)
	}
	return fmt.Sprintf("ranks %s of %d are missing", list, size)
}
