//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

// A noisy neighbour makes a core behave as under a busy hypervisor, which takes it away now and then, and is
// slow to give back an idle one. It is two processes, one for each habit.
const (
	neighbourCommand = "neighbour"
	whenIdle         = "idle"
	nowAndThen       = "periodic"
	turn             = 300 * time.Microsecond // for which it cannot be interrupted
)

var neighbour = tool{name: "neighbour", install: func(ctx context.Context, _ workshop) (installed, error) {
	path, err := os.Executable()
	if err != nil {
		return installed{}, err
	}
	stop, err := startNeighbours(ctx, path, [][]int{nil})
	if err = errors.Join(err, stop()); err != nil {
		return installed{}, missingError(fmt.Sprintf("the noisy neighbour, which needs root for real-time scheduling: %v", err))
	}
	return installed{Path: path}, nil
}}

// startNeighbours puts one on each set of CPUs. Whatever the error, stop must be called. It fails if one of
// them had left early.
func startNeighbours(ctx context.Context, path string, places [][]int) (stop func() error, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var running []*process
	stop = func() (err error) {
		for _, p := range running {
			select {
			case <-p.done:
				err = errors.Join(err, p.wait("neighbour"))
			default:
			}
		}
		cancel()
		for _, p := range running {
			<-p.done
		}
		return err
	}
	for _, cpus := range places {
		for _, habit := range []string{nowAndThen, whenIdle} {
			p, err := launch(command(ctx, []string{path, neighbourCommand, habit}), site{cpus: cpus})
			if err != nil {
				return stop, err
			}
			running = append(running, p)
			if err := p.await(func(p *process) bool { return p.stdout.String() != "" }); err != nil {
				return stop, err
			}
		}
	}
	return stop, nil
}

// disturb takes turns until the process is ended.
func disturb(habit string) error {
	runtime.LockOSThread()
	if err := schedule(unix.SCHED_FIFO, 1); err != nil {
		return err
	}
	fmt.Println("ready")
	for {
		for start := time.Now(); time.Since(start) < turn; {
			continue
		}
		if habit == nowAndThen {
			workload.SleepUntil(time.Now().Add(time.Millisecond + rand.N(3*time.Millisecond)))
			continue
		}
		if err := schedule(unix.SCHED_IDLE, 0); err != nil {
			return err
		}
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		if err := schedule(unix.SCHED_FIFO, 1); err != nil {
			return err
		}
	}
}

func schedule(policy, priority uint32) error {
	return os.NewSyscallError("sched_setattr", unix.SchedSetAttr(0, &unix.SchedAttr{Policy: policy, Priority: priority}, 0))
}
