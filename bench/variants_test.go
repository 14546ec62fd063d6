//go:build linux && variants

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The other checkout's library must be the one that runs, under this checkout's workloads.
func TestAgainstAnotherCheckout(t *testing.T) {
	other := t.TempDir()
	for _, name := range []string{"av", "cq", "eq", "fabric", "fabnet", "group", "internal", "providers"} {
		if err := os.CopyFS(filepath.Join(other, name), os.DirFS(filepath.Join("..", name))); err != nil {
			t.Fatal(err)
		}
	}
	for name, text := range map[string]string{
		"go.mod": read(t, "../go.mod"), "go.sum": read(t, "../go.sum"),
		"providers/all/mark.go":            `package all; func init() { panic("the other library") }`,
		"bench/internal/workload/stale.go": "this does not compile",
	} {
		write(t, filepath.Join(other, name), text)
	}
	t.Setenv("GOFLAGS", "-trimpath") // so that the build cache serves the copy too
	s := choose(catalogue(), regexp.MustCompile(`^calls/tcp/do`), false, true)[0]
	o := measureRow(t, labFor(t, other, s), s.rows[0])
	if ours, before := o.series[0], o.series[1]; !ours.measured() || before.err == nil || !strings.Contains(before.err.Error(), "the other library") {
		t.Errorf("ours gave %v, and the other checkout's %v", ours.err, before.err)
	}
}
