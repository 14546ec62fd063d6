//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/bench/internal/workload"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == neighbourCommand {
		main()
		return
	}
	testenv.Main(m)
}

func TestBadOptions(t *testing.T) {
	for args, want := range map[string]string{
		"-run (":             "-run",
		"-run nothing":       "no row matches",
		"-rounds 0":          "above zero",
		"-time -1s":          "above zero",
		"core":               "unexpected argument",
		"-publish -run core": "its own rows",
		"-verbs -ofi":        "give one",
	} {
		if _, err := parseOptions(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
	if _, err := (options{against: t.TempDir()}).workshop(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "a checkout of gofabric") {
		t.Errorf("-against an empty folder gave %v", err)
	}
}

func TestRowNamesAreUnique(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range catalogue() {
		for _, r := range s.rows {
			if seen[r.name] {
				t.Errorf("two rows are called %s", r.name)
			}
			seen[r.name] = true
		}
	}
}

func labFor(t *testing.T, against string, sections ...section) *lab {
	t.Helper()
	w, err := options{against: against}.workshop(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	l, err := newLab(t.Context(), w, sections)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func measureRow(t *testing.T, l *lab, r row) outcome {
	t.Helper()
	s := section{rows: []row{r}}
	if len(l.Cores) < 2 {
		s.rows[0].placement = oneCore
	}
	measured, err := measure(t.Context(), l, options{rounds: 1, span: time.Millisecond}, s)
	if err != nil {
		t.Fatal(err)
	}
	return measured.outcomes[0]
}

func TestWorkloadsRunAsProcesses(t *testing.T) {
	sections := choose(catalogue(), regexp.MustCompile(`^(calls/tcp/(do|polleach)|load/tcp|memory/tcp/used/64k|core/tcp/(tls|cpu))`), false, false)
	l := labFor(t, "", sections...)
	for _, s := range sections {
		for _, r := range s.rows {
			t.Run(r.name, func(t *testing.T) {
				pattern := workload.PingPong
				if r.windowed {
					pattern = workload.Stream
				}
				for carrier := range carrierNames {
					r.baselines = append(r.baselines, over(carrier, workload.Spec{Pattern: pattern, Size: r.size}))
				}
				for _, s := range measureRow(t, l, r).series {
					if !s.measured() {
						t.Errorf("%s: %v", s.name, s.err)
					}
				}
			})
		}
	}
}

func TestPeersThatLetUsDown(t *testing.T) {
	shell := func(server, client string) contender {
		sh := tool{name: "sh", install: func(context.Context, workshop) (installed, error) { return installed{Path: "/bin/sh"}, nil }}
		return contender{tool: sh, plan: func(job) plan {
			p := plan{client: []string{"-c", client}, ready: hasSpoken, parse: parseJSON}
			if server != "" {
				p.server = []string{"-c", server}
			}
			return p
		}}
	}
	absent := tool{name: "absent", install: func(context.Context, workshop) (installed, error) { return installed{}, missingError("it is absent") }}
	working := shell("echo ready", `echo '{"usec": 2}'`)
	r := row{transfers: 1, guess: 1, ours: working, peers: []contender{
		{tool: absent},
		{tool: absent, fallback: &working},
		shell("exit 3", "true"),
		shell("echo ready; exec sleep 60", "echo no route >&2; exit 4"),
		shell("echo ready; exit 5", "exec sleep 60"),
		shell("echo ready", "echo nonsense"),
		shell("echo ready", `echo '{"usec": 0}'`),
		shell("", `echo '{"usec": 2}'; exec sleep 60`),
		shell("", "echo no slots; exit 6"),
	}}
	o := measureRow(t, labFor(t, "", section{rows: []row{r}}), r)
	for i, want := range []string{
		"missing true", "measured true", "server: exit status 3", `client: exit status 4: "no route"`, "server: exit status 5", "nonsense", "a time of 0",
		"measured true", `launcher: exit status 6: "no slots"`,
	} {
		s := o.peerSeries()[i]
		if got := fmt.Sprintf("missing %v, measured %v, error %v", s.missing, s.measured(), s.err); !strings.Contains(got, want) {
			t.Errorf("peer %d: got %q, want %q", i, got, want)
		}
	}
}

func TestOnlyWeGetTheMemoryFlag(t *testing.T) {
	for _, m := range []memory{ordinary, registered, allocated} {
		e, j := taggedPingpong.on(m), job{serverHost: loopback, iterations: 1}
		ours, theirs := e.ours("shm", 64).plan(j).client, e.libfabric("shm", 64).plan(j).client
		if at := slices.Index(ours, string(m)); at < 0 || !slices.Equal(slices.Delete(slices.Clone(ours), at, at+1), theirs) {
			t.Errorf("we get %q, and libfabric %q", ours, theirs)
		}
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}
