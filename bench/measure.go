//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

const (
	slowEvery     = 3 // rounds
	minIterations = 8
	patience      = 15 * time.Second
)

// measure runs a section. Each round visits every row, and a row's contenders run back to back in an order
// that rotates, so that drift in the machine's speed falls on all alike.
func measure(ctx context.Context, l *lab, o options, s section) (table, error) {
	t := table{section: s}
	for _, r := range s.rows {
		t.outcomes = append(t.outcomes, newOutcome(l, r))
	}
	for round := range o.rounds {
		for _, out := range t.outcomes {
			if out.slow && round%slowEvery != 0 {
				continue
			}
			for i := range out.series {
				series := out.series[(i+out.visit(round))%len(out.series)]
				if !series.missing && series.err == nil {
					series.err = runner{l, out.row, series.contender, o.verbose}.extend(ctx, series, o.span)
				}
				if ctx.Err() != nil {
					return t, errors.New("interrupted")
				}
			}
		}
	}
	return t, nil
}

// visit counts the times that a row was measured before this round.
func (r row) visit(round int) int {
	if r.slow {
		return round / slowEvery
	}
	return round
}

type runner struct {
	lab       *lab
	row       row
	contender contender
	verbose   bool
}

// extend adds a run of about span to the series. It is sized by the last one, and made again if that left it
// far too short.
func (r runner) extend(ctx context.Context, s *series, span time.Duration) error {
	wanted := float64(span.Microseconds()) * cmp.Or(r.row.stretch, 1) * float64(max(r.contender.stretch, 1))
	usec := max(r.row.guess, r.contender.guess)
	if len(s.runs) > 0 {
		usec = s.median(meanTime)
	}
	for attempt := 1; ; attempt++ {
		j := r.row.job(wanted / usec)
		result, err := r.once(ctx, j, patience+100*span)
		if err != nil {
			return err
		}
		if r.row.transfers > 0 && result.Usec <= 0 {
			return fmt.Errorf("it reported a time of %v", result.Usec)
		}
		if r.row.fixed.iterations > 0 || result.Usec > usec/2 || attempt == 3 {
			s.runs = append(s.runs, result)
			return nil
		}
		usec = result.Usec
	}
}

// job returns one of about so many transfers, after a warm-up of a fifth as many.
func (r row) job(transfers float64) job {
	if r.fixed.iterations > 0 {
		return r.fixed
	}
	iterations := max(int(transfers)/r.transfers, minIterations)
	j := job{warmup: iterations/5 + 1, iterations: iterations}
	if r.windowed {
		j.warmup, j.iterations = wholeWindows(j.warmup), wholeWindows(j.iterations)
	}
	return j
}

func wholeWindows(n int) int { return (n + workload.Window - 1) / workload.Window * workload.Window }

func (r runner) once(ctx context.Context, j job, limit time.Duration) (result workload.Result, err error) {
	if j.port, err = freePort(); err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	v, err := r.lab.prepare(ctx, r.row)
	if err != nil {
		return result, err
	}
	j.cores, j.serverHost, j.clientHost = r.lab.Cores, v.serverHost, v.clientHost
	p := r.contender.plan(j)
	server, client, err := r.execute(ctx, p, v)
	err = errors.Join(err, v.clear())
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no result in %v: %w", limit, err)
	}
	if err != nil {
		return result, err
	}
	if result, err = p.parse(server, client); err != nil {
		return result, fmt.Errorf("%w in its output%s", err, lastWords(client))
	}
	if r.verbose {
		fmt.Fprintf(os.Stderr, "%s, %s: %+v\n", r.row.name, r.contender.name, result)
	}
	return result, nil
}

// execute runs both ends, and returns what they printed. Neither is left running.
func (r runner) execute(ctx context.Context, p plan, v venue) (serverOutput, clientOutput string, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if p.server == nil {
		clientOutput, err = r.executeLauncher(ctx, p)
		return "", clientOutput, err
	}
	server, err := r.launch(ctx, p.server, p.env, v.server)
	if err != nil {
		return "", "", err
	}
	defer func() {
		stop()
		<-server.done
	}()
	if err := server.await(p.ready); err != nil {
		return "", "", err
	}
	client, err := r.launch(ctx, p.client, p.env, v.client)
	if err != nil {
		return "", "", err
	}
	go func() {
		if <-server.done; server.err != nil {
			stop()
		}
	}()
	if err := client.wait("client"); err != nil {
		stop()
		return "", "", errors.Join(err, server.wait("server"))
	}
	if !p.servesOn {
		err = server.wait("server")
	}
	return server.stdout.String(), client.stdout.String(), err
}

// executeLauncher returns a job's output as soon as it holds a result. A job that then hangs in its shutdown
// is ended, and its result stands.
func (r runner) executeLauncher(ctx context.Context, p plan) (output string, err error) {
	const shutdownLimit = 2 * time.Second
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	launcher, err := r.launch(ctx, p.client, p.env, site{})
	if err != nil {
		return "", err
	}
	select {
	case <-launcher.done:
	case <-launcher.stdout.spoke:
		output = launcher.stdout.String()
		if _, err := p.parse("", output); err == nil {
			defer time.AfterFunc(shutdownLimit, stop).Stop()
			<-launcher.done
			return output, nil
		}
	}
	err = launcher.wait("launcher")
	return launcher.stdout.String(), err
}

func (r runner) launch(ctx context.Context, args, env []string, at site) (*process, error) {
	program := r.lab.Tools[r.contender.tool.name]
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return slices.Contains(program.Omit, arg) })
	argv, env := slices.Concat([]string{program.Path}, program.Args, args), slices.Concat(program.Env, env)
	if r.row.placement == oneProc {
		env = append(env, "GOMAXPROCS=1")
	}
	if r.verbose {
		fmt.Fprintf(os.Stderr, "  CPUs %v: %s\n", at.cpus, shellWords(slices.Concat(env, argv)))
	}
	cmd := command(ctx, argv, env...)
	cmd.SysProcAttr.Setsid = r.row.placement == likeRanks
	return launch(cmd, at)
}
