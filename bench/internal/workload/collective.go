//go:build linux

package workload

import (
	"context"
	"errors"

	"github.com/go-ofi/gofabric/group"
)

const sizeOfFloat64 = 8

// collective times one rank of two, in a barrier or else in a sum of Size bytes. The server is rank 0.
func collective(ctx context.Context, s Spec, ready func()) (r Result, err error) {
	var opened session
	defer func() { err = errors.Join(err, opened.close()) }()
	ep, err := opened.open(ctx, s, s.anyPort())
	if err != nil {
		return r, err
	}
	config := group.Config{Root: s.Addr, Job: "bench", Rank: 1, Size: 2}
	if s.Server {
		config.Rank = 0
		ready() // the other rank waits for a late root
	}
	g, err := group.Join(ctx, ep, config)
	if err != nil {
		return r, err
	}
	opened.keep(g)
	values := make([]float64, s.Size/sizeOfFloat64)
	return timed(s, 1, func(n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			if len(values) == 0 {
				err = g.Barrier(ctx)
			} else {
				err = group.Allreduce(ctx, g, values, group.Sum)
			}
		}
		return err
	})
}
