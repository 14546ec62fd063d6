package stage

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"runtime"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
)

// Fatalf fails the case, and does not return.
func (s *Side) Fatalf(format string, args ...any) {
	s.fail(scriptLines() + fmt.Sprintf(format, args...))
	runtime.Goexit()
}

// scriptLines says where in its case the calling goroutine is.
func scriptLines() (lines string) {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); path.Base(path.Dir(frame.File)) == "cases" {
			lines = fmt.Sprintf("%s:%d: %s", path.Base(frame.File), frame.Line, lines)
		}
	}
	return lines
}

// True fails the case unless ok.
func (s *Side) True(ok bool, format string, args ...any) {
	if !ok {
		s.Fatalf(format, args...)
	}
}

// OK fails the case if there is an error.
func (s *Side) OK(err error) {
	if err != nil {
		s.Fatalf("unexpected error: %v", err)
	}
}

// Is fails the case unless err matches all of wants.
func (s *Side) Is(err error, wants ...error) {
	for _, want := range wants {
		if !errors.Is(err, want) {
			s.Fatalf("the error is %q, and should match %q", fmt.Sprint(err), fmt.Sprint(want))
		}
	}
}

// Says fails the case unless err's text has all of parts.
func (s *Side) Says(err error, parts ...string) {
	for _, part := range parts {
		s.True(err != nil && strings.Contains(err.Error(), part), "the error is %q, and should mention %q", fmt.Sprint(err), part)
	}
}

// Equal fails the case unless got equals want.
func (s *Side) Equal(what string, got, want any) {
	if !cmp.Equal(got, want) {
		s.Fatalf("%s (-want +got):\n%s", what, cmp.Diff(want, got))
	}
}

// Bytes is Equal for slices that may be too long to print.
func (s *Side) Bytes(what string, got, want []byte) {
	if bytes.Equal(got, want) {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	s.Fatalf("%s: got %d bytes, want %d; from offset %d, got %.16x, want %.16x", what, len(got), len(want), at, got[at:], want[at:])
}

// Eventually waits for a condition that no call can wait for.
func (s *Side) Eventually(what string, holds func() bool) {
	for !holds() {
		s.True(s.Ctx.Err() == nil, "it never came about that %s", what)
		time.Sleep(time.Millisecond)
	}
}

// Pattern returns bytes that depend on the seed and the size, and never repeat.
func Pattern(seed, size int) []byte {
	random := rand.NewPCG(uint64(seed), uint64(size))
	// A random block keeps this quick under emulation. Each copy is stamped, and its length is prime.
	block := make([]byte, min(size, 4093))
	for i := range block {
		block[i] = byte(random.Uint64())
	}
	b := make([]byte, size)
	for at := 0; at < size; at += len(block) {
		copy(b[at:], block)
		block[random.Uint64()%uint64(len(block))]++
	}
	return b
}
