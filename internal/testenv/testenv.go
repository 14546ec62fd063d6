// Package testenv is what the tests of every package share: the leak check, and the rule for
// skipping.
package testenv

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

// Main runs a package's tests, and fails if they leave a goroutine, a descriptor or a shared mapping.
func Main(m *testing.M, options ...goleak.Option) {
	before := held()
	code := m.Run()
	if code == 0 {
		// A fuzzing run keeps a signal handler's goroutine.
		options = append(options, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
		err := goleak.Find(options...)
		if err == nil {
			err = leakedSince(before)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "FAIL: the tests leaked:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Missing skips a test that this machine cannot run. The project's own CI provides everything and sets
// GOFABRIC_CI, so there it fails.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if switchedOn("GOFABRIC_CI") {
		t.Fatalf("CI must provide this: "+format, args...)
	}
	t.Skipf(format, args...)
}

// Long reports whether GOFABRIC_LONG asks for sweeps and soaks at their full size.
func Long() bool { return switchedOn("GOFABRIC_LONG") }

// switchedOn does without package settings, whose own dependencies are tested with this package.
func switchedOn(variable string) bool {
	return !slices.Contains([]string{"", "0", "off", "false", "no"}, strings.ToLower(strings.Trim(os.Getenv(variable), `"' `)))
}

// Racing reports whether the race detector is on. A sync.Pool then drops a quarter of what it is given, so
// allocations cannot be counted.
func Racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
