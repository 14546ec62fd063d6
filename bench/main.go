//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	err := start(os.Args[1:])
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "bench:", err)
	}
	os.Exit(1)
}

var errReported = errors.New("the cause has been printed")

func start(args []string) error {
	if len(args) == 2 && args[0] == neighbourCommand {
		return disturb(args[1])
	}
	if len(args) == 1 && args[0] == probeCommand && os.Getenv(handOverVariable) != "" {
		return raise("lo")
	}
	o, err := parseOptions(args, os.Stderr)
	if err != nil {
		return err
	}
	if o.list {
		return list(os.Stdout, o.sections)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if handed := os.Getenv(handOverVariable); handed != "" {
		l, err := takeOver(handed)
		if err != nil {
			return err
		}
		return run(ctx, l, o)
	}

	// Building may need the network, so it comes before the move to a namespace.
	dir, err := os.MkdirTemp("", "gofabric-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	w, err := o.workshop(ctx, dir)
	if err != nil {
		return err
	}
	l, err := newLab(ctx, w, o.sections)
	if err != nil {
		return err
	}
	return relocate(ctx, l, o, args)
}

// relocate makes the run in the network that it needs.
func relocate(ctx context.Context, l *lab, o options, args []string) error {
	if o.verbs && hasRDMADevice() {
		l.Network = "this machine's RDMA device"
		return run(ctx, l, o)
	}
	move := isolate
	if o.verbs {
		move = emulate
	}
	moved, err := move(ctx, l, args)
	if err != nil && o.verbs {
		return err
	}
	if err != nil {
		l.Network = fmt.Sprintf("the host's loopback (no namespace: %v)", err)
		if _, wanted := l.Tools[delayLine.name]; wanted {
			l.Tools[delayLine.name] = installed{Missing: "the delay line, which needs network namespaces"}
		}
		return run(ctx, l, o)
	}
	if err = moved.Wait(); moved.ProcessState.ExitCode() == 1 {
		return errReported
	}
	return err
}

func list(w io.Writer, sections []section) error {
	for _, s := range sections {
		for _, r := range s.rows {
			if _, err := fmt.Fprintf(w, "%-32s %s\n", r.name, r.title); err != nil {
				return err
			}
		}
	}
	return nil
}

func run(ctx context.Context, l *lab, o options) error {
	r := report{setting: l.describe(o)}
	fmt.Print(r.setting)
	for _, s := range o.sections {
		t, err := measure(ctx, l, o, s)
		if err != nil {
			return err
		}
		if r.tables = append(r.tables, t); o.publish {
			fmt.Fprintf(os.Stderr, "measured %d of %d: %s\n%s", len(r.tables), len(o.sections), s.title, t.failures())
		} else {
			fmt.Print(t.markdown(t.columns()))
		}
	}
	if !o.publish {
		fmt.Print(r.summary())
	}
	if err := r.ourFailures(); err != nil || !o.publish {
		return err
	}
	return r.publish(os.Stdout, l.Root)
}
