package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-ofi/gofabric/fabric"
)

// Failure says why a group broke or did not form. Find it with [errors.As]. It also matches one of fabric's errors;
// see the package's comment.
type Failure struct {
	// Ranks are those at fault, in order, and numbered as in the whole job: the ones that died, left or had not
	// reached a call, or two whose calls differ. It is empty if no rank is. Other ranks are told the first 3,000.
	Ranks []int
	// Processes says where each of Ranks runs. It is the zero Process for a rank that never joined.
	Processes []Process

	kind, detail error
}

// Process is where a rank runs.
type Process struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
}

func (p Process) String() string { return fmt.Sprintf("process %d on %s", p.PID, printable(p.Host)) }

func (p *peer) String() string { return fmt.Sprintf("rank %d (%v)", p.rank, p.process) }

func errorf(kind error, format string, args ...any) *Failure {
	return &Failure{kind: kind, detail: fmt.Errorf(format, args...)}
}

func (f *Failure) Error() string { return fmt.Sprintf("gofabric group: %v", f.detail) }

// Unwrap returns the one of fabric's errors that f matches, and its cause.
func (f *Failure) Unwrap() []error { return []error{f.kind, f.detail} }

// at names the peers as those at fault.
func (f *Failure) at(peers ...*peer) *Failure {
	for _, p := range slices.SortedFunc(slices.Values(peers), func(a, b *peer) int { return a.rank - b.rank }) {
		f.Ranks, f.Processes = append(f.Ranks, p.rank), append(f.Processes, p.process)
	}
	return f
}

// without names ranks that never joined as those at fault.
func (f *Failure) without(ranks ...int) *Failure {
	f.Ranks, f.Processes = ranks, make([]Process, len(ranks))
	return f
}

// withEnd adds to err that ctx has ended, if it has.
func withEnd(ctx context.Context, err error) error {
	if ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w (%w)", err, ctx.Err())
}

// note is a failure on its way to other ranks.
type note struct {
	Kind  string `json:"kind"`
	Text  string `json:"text"`
	Ranks []int  `json:"ranks,omitempty"`
}

// These keep a note within maxNoticeLen, although JSON may take 6 bytes for one of text and 8 for a rank.
const (
	maxNoteText  = 1400
	maxNoteRanks = 3000
)

var noteKinds = map[string]error{
	"unreachable": fabric.ErrUnreachable, "rejected": fabric.ErrRejected, "invalid": fabric.ErrInvalid, "aborted": fabric.ErrAborted,
}

func (f *Failure) note() *note {
	text := f.detail.Error()
	n := &note{"unreachable", strings.ToValidUTF8(text[:min(len(text), maxNoteText)], ""), f.Ranks[:min(len(f.Ranks), maxNoteRanks)]}
	for name, kind := range noteKinds {
		if errors.Is(f.kind, kind) {
			n.Kind = name
		}
	}
	return n
}

// failure is the inverse of [Failure.note], in a job of the size.
func (n *note) failure(size int, process func(rank int) Process) *Failure {
	f := &Failure{kind: noteKinds[n.Kind], detail: errors.New(printable(n.Text))}
	if f.kind == nil {
		f.kind = fabric.ErrUnreachable
	}
	for _, rank := range n.Ranks {
		if rank >= 0 && rank < size {
			f.Ranks, f.Processes = append(f.Ranks, rank), append(f.Processes, process(rank))
		}
	}
	return f
}

// printable quotes a peer's text if it holds anything that a terminal would interpret.
func printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return s
	}
	return strconv.Quote(s)
}

// list writes the first items, and counts the rest.
func list[T any](items []T) string {
	const most = 16
	var listed []string
	for _, item := range items[:min(len(items), most)] {
		listed = append(listed, fmt.Sprint(item))
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(listed, ", "), len(items)-most)
	}
	return strings.Join(listed, ", ")
}

// absentees are the ranks of a job that have not come to Join.
type absentees struct {
	ranks []int
	size  int
}

func missing(size int, present func(rank int) bool) absentees {
	a := absentees{size: size}
	for rank := range size {
		if !present(rank) {
			a.ranks = append(a.ranks, rank)
		}
	}
	return a
}

func (a absentees) String() string {
	switch len(a.ranks) {
	case 0:
		return "no rank is known to be missing"
	case 1:
		return fmt.Sprintf("rank %d of %d is missing", a.ranks[0], a.size)
	}
	return fmt.Sprintf("ranks %s of %d are missing", list(a.ranks), a.size)
}
