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
	"regexp"
	"syscall"
	"time"
)

type options struct {
	sections []section
	rounds   int
	span     time.Duration
	page     string
	list     bool
	verbose  bool
}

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
	if len(args) == 2 && args[0] == workerCommand {
		return work(args[1])
	}
	if len(args) == 1 && args[0] == probeCommand && os.Getenv(handOverVariable) != "" {
		return raiseLoopback()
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
	l, err := newLab(ctx, dir, o.sections)
	if err != nil {
		return err
	}
	isolated, err := isolate(ctx, l, args)
	if err != nil {
		l.Network = fmt.Sprintf("the host's loopback (no namespace: %v)", err)
		return run(ctx, l, o)
	}
	if err = isolated.Wait(); isolated.ProcessState.ExitCode() == 1 {
		return errReported
	}
	return err
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	filter := flags.String("run", "", "measure only the rows whose names match this `regexp`")
	peers := flags.Bool("peers", true, "measure the peers and baselines too")
	flags.IntVar(&o.rounds, "rounds", 5, "runs of each contender in each row")
	flags.DurationVar(&o.span, "time", 150*time.Millisecond, "length of one run's timed loop")
	flags.StringVar(&o.page, "page", "", "rewrite the figures in this Markdown `file`, and draw its plot beside it")
	flags.BoolVar(&o.list, "list", false, "list the rows, and measure nothing")
	flags.BoolVar(&o.verbose, "v", false, "print each command and its result")
	if err := flags.Parse(args); err != nil {
		return o, errors.Join(err, errReported)
	}
	pattern, err := regexp.Compile(*filter)
	switch {
	case err != nil:
		return o, fmt.Errorf("-run: %w", err)
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; -run picks rows", flags.Arg(0))
	case o.rounds < 1 || o.span <= 0:
		return o, errors.New("-rounds and -time must be above zero")
	}
	if o.sections = choose(catalogue(), pattern, *peers); len(o.sections) == 0 {
		return o, fmt.Errorf("no row matches %q; -list names them", *filter)
	}
	if o.page != "" {
		_, _, err = readPage(o.page)
	}
	return o, err
}

func list(w io.Writer, sections []section) error {
	for _, s := range sections {
		for _, r := range s.rows {
			if _, err := fmt.Fprintf(w, "%-30s %s\n", r.name, r.title); err != nil {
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
		fmt.Print(t.markdown())
		r.tables = append(r.tables, t)
	}
	fmt.Print(r.summary())
	if err := r.ourFailures(); err != nil {
		return err
	}
	if o.page != "" {
		return r.writePage(o.page)
	}
	return nil
}
