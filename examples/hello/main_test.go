package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) { jobs.Main(m, main) }

// starter returns a function that starts one of a pair of processes.
func starter(t *testing.T) func(flags ...string) *jobs.Process {
	t.Helper()
	command := []string{jobs.Self(t), "-sender", jobs.FreeAddress(t), "-receiver", jobs.FreeAddress(t)}
	return func(flags ...string) *jobs.Process { return jobs.Start(t, nil, append(command, flags...)...) }
}

func TestEitherStartsFirst(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		want := `"Hello\x00", of 6 bytes, over ` + os.Getenv("FI_PROVIDER") + "\n"
		for _, order := range [][2]string{{"-send", "-send=false"}, {"-send=false", "-send"}} {
			start := starter(t)
			first := start(order[0])
			time.Sleep(100 * time.Millisecond)
			if got := start(order[1]).Output() + first.Output(); got != want {
				t.Errorf("started as %v, they printed %q, want %q", order, got, want)
			}
		}
	})
}

func TestShortBuffer(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		start := starter(t)
		receiver := start("-room", "5")
		start("-send").Output()
		stdout, stderr, err := receiver.Wait()
		if err == nil || !strings.HasPrefix(stdout, `"Hello", of 6 bytes`) || !strings.Contains(stderr, "truncated") {
			t.Errorf("the receiver printed %q and %q, and ended with %v", stdout, stderr, err)
		}
	})
}

func TestNoSender(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		_, stderr, err := starter(t)("-timeout", "100ms").Wait()
		if err == nil || !strings.Contains(stderr, "deadline exceeded") {
			t.Errorf("the receiver printed %q, and ended with %v", stderr, err)
		}
	})
}

// Package flag stops at such a word, and the process would take the wrong part.
func TestWordsThatAreNoFlags(t *testing.T) {
	for _, args := range []string{"send", "-send false", "help"} {
		if _, stderr, err := starter(t)(strings.Fields(args)...).Wait(); err == nil || !strings.Contains(stderr, "usage") {
			t.Errorf("%s: it printed %q, and ended with %v", args, stderr, err)
		}
	}
}
