//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"time"
)

const defaultRounds, publishedRounds = 5, 15

type options struct {
	sections       []section
	rounds         int
	span           time.Duration
	against        string
	publish, verbs bool
	list, verbose  bool
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	filter := flags.String("run", "", "measure only the rows whose names match this `regexp`")
	bridged := flags.Bool("ofi", false, "measure the ofi provider, beside the C libfabric that it runs on")
	peers := flags.Bool("peers", true, "measure the peers and baselines too")
	flags.StringVar(&o.against, "against", "", "measure the checkout in this `folder` too, as \"before\"")
	flags.IntVar(&o.rounds, "rounds", defaultRounds, fmt.Sprintf("runs of each contender in each row; %d with -publish", publishedRounds))
	flags.DurationVar(&o.span, "time", 100*time.Millisecond, "length of one run's timed loop")
	flags.BoolVar(&o.publish, "publish", false, "measure the rows of "+pageFile+" and the README, rewrite their figures, and draw the plot")
	flags.BoolVar(&o.verbs, "verbs", false, "measure the verbs provider, on an RDMA device or else an emulated one")
	flags.BoolVar(&o.list, "list", false, "list the rows, and measure nothing")
	flags.BoolVar(&o.verbose, "v", false, "print each command and its result")
	if len(args) == 1 && args[0] == "help" {
		args = []string{"-h"}
	}
	if err := flags.Parse(args); err != nil {
		return o, errors.Join(err, errReported)
	}
	pattern, err := regexp.Compile(*filter)
	switch {
	case err != nil:
		return o, fmt.Errorf("-run: %w", err)
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; -run picks rows, and -peers=false needs its equals sign", flags.Arg(0))
	case o.rounds < 1 || o.span <= 0:
		return o, errors.New("-rounds and -time must be above zero")
	case o.publish && (*filter != "" || !*peers || o.against != "" || o.verbs || *bridged):
		return o, errors.New("-publish has its own rows and peers, so it cannot go with -run, -peers=false, -against, -verbs or -ofi")
	case o.verbs && *bridged:
		return o, errors.New("-verbs and -ofi need different networks, so give one")
	}
	all := catalogue()
	switch {
	case o.verbs:
		all = []section{verbs()}
	case *bridged:
		all = []section{ofi()}
	case o.publish:
		all = published()
	}
	if o.publish && !given(flags, "rounds") {
		o.rounds = publishedRounds
	}
	if o.sections = choose(all, pattern, *peers, o.against != ""); len(o.sections) == 0 {
		return o, fmt.Errorf("no row matches %q; -list names them", *filter)
	}
	return o, nil
}

func given(flags *flag.FlagSet, name string) (set bool) {
	flags.Visit(func(f *flag.Flag) { set = set || f.Name == name })
	return set
}

// workshop finds the checkouts, and any fault in the pages before minutes are spent on their figures.
func (o options) workshop(ctx context.Context, dir string) (w workshop, err error) {
	w.dir = dir
	if w.root, err = checkoutAt(ctx, "."); err == nil && o.against != "" {
		w.against, err = checkoutAt(ctx, o.against)
	}
	if err == nil && o.publish {
		_, _, err = readPages(w.root)
	}
	return w, err
}
