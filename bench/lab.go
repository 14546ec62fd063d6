//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A lab is the machine as the measurements find it.
type lab struct {
	Tools   map[string]installed // by name
	Cores   []int                // for the server and the client; only one if there is no other
	Network string
	Root    string // of this checkout
	Against string // the other checkout, in words
}

// newLab builds or finds the programs that the sections need.
func newLab(ctx context.Context, w workshop, sections []section) (*lab, error) {
	cores, err := twoCores()
	if err != nil {
		return nil, err
	}
	l := &lab{Tools: map[string]installed{}, Cores: cores, Root: w.root}
	if w.against != "" {
		l.Against = w.against + " at " + ask(ctx, anyWord, nil, "git", "-C", w.against, "describe", "--always", "--dirty")
	}
	for _, s := range sections {
		for _, r := range s.rows {
			needed := r.contenders()
			if t, ok := toolFor[r.surroundings]; ok {
				needed = append(needed, contender{tool: t})
			}
			for _, c := range needed {
				if err := l.install(ctx, w, c); err != nil {
					return nil, err
				}
			}
		}
	}
	return l, nil
}

func (l *lab) install(ctx context.Context, w workshop, c contender) error {
	if _, known := l.Tools[c.tool.name]; !known {
		found, err := c.tool.install(ctx, w)
		if missing := missingError(""); errors.As(err, &missing) {
			found.Missing = string(missing)
		} else if err != nil {
			return err
		}
		l.Tools[c.tool.name] = found
	}
	if l.Tools[c.tool.name].Missing != "" && c.fallback != nil {
		return l.install(ctx, w, *c.fallback)
	}
	return nil
}

// available returns the contender or its stand-in, if either is installed.
func (l *lab) available(c contender) (contender, bool) {
	if l.Tools[c.tool.name].Missing == "" {
		return c, true
	}
	if c.fallback != nil {
		return l.available(*c.fallback)
	}
	return c, false
}

// twoCores picks two of the CPUs that this process may use, and if it can, two that share no core.
func twoCores() ([]int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	if i := slices.IndexFunc(cpus, func(cpu int) bool { return siblings(cpu) != siblings(cpus[0]) }); i > 0 {
		return []int{cpus[0], cpus[i]}, nil
	}
	return cpus[:min(2, len(cpus))], nil
}

func siblings(cpu int) string {
	list, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
	return string(list)
}

var (
	anyWord  = regexp.MustCompile(`(\S+)`)
	cpuModel = regexp.MustCompile(`(?m)^model name\s*: (.*)$`)
	tuning   = regexp.MustCompile(`^(FI_|UCX_|MPIR_CVAR_|GOMAXPROCS=|GOGC=|GOMEMLIMIT=|GODEBUG=)`)
)

// describe says in Markdown what is needed to repeat the run.
func (l *lab) describe(o options) string {
	var text strings.Builder
	item := func(name, value string) {
		fmt.Fprintf(&text, "- %s: %s\n", name, plain(value))
	}
	fmt.Fprintf(&text, "- Command: `%s`, on %s\n", shellWords(append([]string{"go", "run", "./bench"}, os.Args[1:]...)), time.Now().Format(time.DateOnly))
	item("Machine", l.machine())
	item("Network", l.Network)
	item("Runs", o.runs())
	if l.Against != "" {
		item("Before", l.Against)
	}
	versions, missing := []string{runtime.Version()}, []string(nil)
	for _, name := range slices.Sorted(maps.Keys(l.Tools)) {
		versions, missing = addNew(versions, l.Tools[name].Version), addNew(missing, l.Tools[name].Missing)
	}
	item("Versions", strings.Join(versions, ", "))
	for _, m := range missing {
		item("Missing", m)
	}
	if set := slices.DeleteFunc(os.Environ(), func(v string) bool { return !tuning.MatchString(v) }); len(set) > 0 {
		item("Settings", shellWords(set))
	}
	return text.String()
}

func (o options) runs() string {
	var timed, slow string
	for _, s := range o.sections {
		for _, r := range s.rows {
			if r.fixed.iterations == 0 {
				timed = fmt.Sprintf(", most timed for about %v", o.span)
			}
			if r.slow {
				slow = fmt.Sprintf("; the sweeps and the 20 ms round trip have %d", r.visit(o.rounds-1)+1)
			}
		}
	}
	return fmt.Sprintf("median of %d%s%s", o.rounds, timed, slow)
}

func (l *lab) machine() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	if m := cpuModel.FindSubmatch(info); m != nil {
		model = string(m[1])
	}
	text := fmt.Sprintf("%s, %d CPUs", model, runtime.NumCPU())
	if len(l.Cores) == 2 && siblings(l.Cores[0]) != "" && siblings(l.Cores[0]) == siblings(l.Cores[1]) {
		text += " (threads of one core)"
	}
	if strings.Contains(string(info), " hypervisor") {
		text += ", virtual"
	}
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only for a bad pointer
	release, _, _ := strings.Cut(unix.ByteSliceToString(system.Release[:]), "-")
	return fmt.Sprintf("%s, Linux %s; load at the start %.1f", text, release, loadAverage())
}

func loadAverage() (load float64) {
	text, _ := os.ReadFile("/proc/loadavg")
	_, _ = fmt.Sscan(string(text), &load)
	return load
}

func addNew(list []string, s string) []string {
	if s == "" || slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./^-]+$`)

// shellWords joins words so that a shell would split them the same way.
func shellWords(words []string) string {
	quoted := slices.Clone(words)
	for i, w := range words {
		if !shellSafe.MatchString(w) {
			quoted[i] = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
