package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/fabtests/internal/oob"
	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

// abortLinger is how long a run that has failed waits for its peer to take what was sent.
const abortLinger = 100 * time.Millisecond

var (
	errInterrupted = cli.Fail(cli.StatusInterrupted, "interrupted")
	errUnexpected  = errors.New("unexpected data from the peer")
	errBadData     = errors.New("the data check failed")
	errSideClosed  = errors.New("the peer closed the side socket")
	errNoServer    = errors.New("no server answers")
)

// run is one end of a benchmark.
type run struct {
	*options
	// interrupt ends when the user asks. ctx ends then too, and also when the peer is given up.
	interrupt, ctx context.Context
	giveUp         context.CancelCauseFunc
	watchdog       watchdog

	resources
	gpu    *cuda.Device // with -D
	side   *side
	filter *oob.Filter // on a server with a side socket

	printer  report.Printer
	progress *report.Progress
}

// resources is what an end has opened on the fabric.
type resources struct {
	info     fabric.Info
	fabric   *fabric.Fabric
	sessions []*session
}

// Main runs the program with the process's arguments, and exits.
func (p Program) Main() { os.Exit(p.Run(os.Args[1:])) }

// Run runs the program with these arguments, and returns its exit status. It uses the process's standard
// files and signals. For --local it starts the executable again, which must come to this same call.
func (p Program) Run(args []string) int {
	o, err := p.parse(args, os.Stdout)
	if errors.Is(err, cli.ErrHelp) {
		return 0
	}
	if err == nil {
		err = o.execute()
	}
	// A local server's client tells of an interruption.
	if err != nil && (!o.localServer || !errors.Is(err, errInterrupted)) {
		o.say("%v", err)
	}
	return o.exitStatus(err)
}

func (o *options) exitStatus(err error) int {
	status := cli.Status(err)
	if o.pattern == utility && status == cli.StatusBadData {
		status = 255
	}
	switch {
	case o.expectError == 0 || o.localServer:
		return status
	case status == o.expectError:
		return 0
	case status == 0:
		o.say("it succeeded, but --expect-error asked for status %d", o.expectError)
		return cli.StatusUsage
	}
	return status
}

func (o *options) say(format string, args ...any) {
	who := o.name
	if o.localServer {
		who += " (server)"
	}
	cli.Say(os.Stderr, who, format, args...)
}

func (o *options) debugf(format string, args ...any) {
	if o.debug {
		o.say(format, args...)
	}
}

func (o *options) execute() error {
	interrupt, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(interrupt, stop) // a second Ctrl-C kills

	r := &run{options: o, interrupt: interrupt, watchdog: watchdog{timeout: o.timeout}, progress: report.NewProgress(os.Stderr)}
	r.printer = report.Printer{Out: os.Stdout, Format: o.format, Run: report.Run{Program: o.name, Args: o.args}}
	if o.localServer {
		r.becomeLocalServer()
	}
	r.ctx, r.giveUp = context.WithCancelCause(r.interrupt)
	defer r.giveUp(nil)

	if err := r.checkPlot(); err != nil {
		return err
	}
	if err := r.openDevice(); err != nil {
		return err
	}
	r.chooseEndpoint()
	measure := r.measure
	if o.local {
		measure = r.measureLocally
	}
	return errors.Join(measure(), r.writePlot(), r.closeDevice())
}

// measure is one end's whole work, under the watchdog.
func (r *run) measure() error {
	if len(r.cores) > 0 {
		if err := pin(r.cores); err != nil {
			return fmt.Errorf("--pin-core: %w", err)
		}
	}
	var watcher sync.WaitGroup
	watching, stopWatching := context.WithCancel(context.Background())
	watcher.Go(func() { r.watchdog.run(watching, r.giveUp) })
	err := r.runSizes()
	stopWatching()
	watcher.Wait()
	r.progress.Clear()
	defer r.closeSide()
	if err != nil {
		err = r.explain(err)
		_ = r.close(true) // it would only repeat the failure
		return err
	}
	return r.close(false)
}

func (r *run) runSizes() error {
	if err := r.connect(); err != nil {
		return err
	}
	r.printer.Run.Provider, r.printer.Run.Endpoint = r.info.Provider, strings.ToLower(r.endpoint.String())
	s := r.sessions[0]
	if !r.localServer {
		r.say("provider %s, %s endpoint, %s, from %s to %v", r.info.Provider, r.printer.Run.Endpoint, r.memory(r.info), s.ep.Name(), s.peerName())
	}
	var step stepFunc
	finish := s.finish
	switch r.pattern {
	case utility:
		step, finish = s.utilityStep, s.utilityFinish
	case pingPong:
		step = s.pingPongStep
	case bandwidth:
		step = s.bandwidthStep
	case rmaPingPong:
		step = s.rmaPingPongStep
	case rmaBandwidth:
		step, finish = s.rmaBandwidthStep, s.rmaBandwidthFinish
	case threaded:
		step, finish = r.threadedStep, func() error { return nil }
	}
	if r.calibrates {
		step = s.calibrated(step)
	}
	for _, size := range r.sizes.list {
		row, err := step(size)
		if err == nil && row.Iterations > 0 {
			r.progress.Clear()
			err = r.printer.Print(row)
		}
		if err != nil {
			return err
		}
	}
	return finish()
}

// explain replaces a bare cancellation by its cause, and adds what to do about it.
func (r *run) explain(err error) error {
	if r.interrupt.Err() != nil {
		return errInterrupted
	}
	if errors.Is(err, context.Canceled) && r.ctx.Err() != nil {
		err = context.Cause(r.ctx)
		for _, s := range r.sessions {
			if failure := s.tx.failure(); failure != nil {
				err = failure // nobody was waiting for it
			}
		}
	}
	if errors.Is(err, errNoServer) {
		return fmt.Errorf("%w\nhint: start %s there, without a host and with the same options; or use --local", err, r.name)
	}
	for _, symptom := range []error{
		errSilent, errUnexpected, errBadData, io.EOF, errSideClosed,
		fabric.ErrUnreachable, fabric.ErrRejected, fabric.ErrTruncated, fabric.ErrAccess,
	} {
		if errors.Is(err, symptom) {
			return fmt.Errorf("%w\nhint: check that the peer is running; both ends need the same program and the same options", err)
		}
	}
	return err
}

// close releases the endpoints before their memory. An abort does not wait for a peer that may be stuck.
func (r resources) close(abort bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), abortLinger)
	defer cancel()
	var errs []error
	for _, s := range r.sessions {
		if s.ep != nil && abort {
			errs = append(errs, s.ep.Shutdown(ctx))
		}
	}
	if r.fabric != nil {
		errs = append(errs, r.fabric.Close())
	}
	for _, s := range r.sessions {
		if s.region != nil {
			errs = append(errs, s.region.Close())
		}
		if s.onDevice != nil {
			errs = append(errs, s.onDevice.Close())
		}
	}
	return errors.Join(errs...)
}

// checkPlot finds out before the run whether the plot can be written, and leaves an older one as it is.
func (r *run) checkPlot() error {
	if r.plot == "" {
		return nil
	}
	_, absent := os.Lstat(r.plot)
	f, err := os.OpenFile(r.plot, os.O_WRONLY|os.O_CREATE, plotMode)
	if err != nil {
		return fmt.Errorf("--plot: %w", err)
	}
	if err = f.Close(); absent != nil {
		return os.Remove(r.plot)
	}
	return err
}

const plotMode = 0o666

// writePlot draws the sizes that finished, even in a run that did not.
func (r *run) writePlot() error {
	if r.plot == "" {
		return nil
	}
	if svg := r.printer.Plot(); svg != nil {
		return os.WriteFile(r.plot, svg, plotMode)
	}
	return nil
}
