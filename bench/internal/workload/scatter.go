//go:build linux

package workload

import (
	"context"

	"github.com/go-ofi/gofabric/group"
)

func init() {
	reduceScatter = func(ctx context.Context, g *group.Group, all, own []float64) error {
		return group.ReduceScatter(ctx, g, all, own, group.Sum)
	}
}
