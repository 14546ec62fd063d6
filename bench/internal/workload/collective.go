//go:build linux

package workload

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/go-ofi/gofabric/group"
)

const sizeOfFloat64 = 8

// reduceScatter is replaced by scatter.go, which is left out of a build on a library that lacks the call.
var reduceScatter = func(context.Context, *group.Group, []float64, []float64) error {
	return errors.New("this checkout has no ReduceScatter")
}

// collective times one rank, in a barrier or else in a sum of Size bytes. The server is rank 0, and the client rank 1.
func collective(ctx context.Context, s Spec, ready func()) (r Result, err error) {
	config := group.Config{Root: s.Addr, Job: "bench", Rank: 2*s.Pair + 1, Size: s.Ranks}
	if s.Server {
		config.Rank--
		ready() // the other ranks wait for a late root
	}
	if s.AnyCard { // a launcher gives each host ranks in a row
		config.Rank = s.Pair + config.Rank%2*s.Ranks/2
	}
	if 2*s.Pair+2 < s.Ranks {
		next, startErr := startNextPair(ctx, s)
		if startErr != nil {
			return r, startErr
		}
		defer func() { err = errors.Join(err, next.Wait()) }()
	}
	var opened session
	defer func() { err = errors.Join(err, opened.close()) }()
	ep, err := opened.open(ctx, s, s.anyPort())
	if err != nil {
		return r, err
	}
	g, err := group.Join(ctx, ep, config)
	if err != nil {
		return r, err
	}
	opened.keep(g)
	count := s.Size / sizeOfFloat64
	var own []float64
	if s.Scatter {
		own = make([]float64, max(count/s.Ranks, 1))
		count = s.Ranks * len(own)
	}
	values := slices.Repeat([]float64{1}, count)
	return timed(s, 1, func(n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			switch {
			case count == 0:
				err = g.Barrier(ctx)
			case s.Scatter:
				err = reduceScatter(ctx, g, values, own)
			default:
				err = group.Allreduce(ctx, g, values, group.Sum)
			}
		}
		return err
	})
}

// startNextPair starts the rank after next, which inherits this one's core, in a session of its own as under mpiexec.
func startNextPair(ctx context.Context, s Spec) (*exec.Cmd, error) {
	s.Pair++
	encoded, _ := json.Marshal(s) // plain data
	cmd := exec.CommandContext(ctx, "/proc/self/exe", string(encoded))
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	return cmd, cmd.Start()
}
