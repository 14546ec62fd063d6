//go:build linux

package workload

import (
	"math/rand/v2"

	"github.com/go-ofi/gofabric/fabric"
)

// movePages times one access to all of the server's region, whose pages are in an unrelated order at each end.
func movePages(m *meeting) (Result, error) {
	if m.Server {
		return Result{}, nil
	}
	op := m.op(fabric.OpWrite, 0, m.region.Bytes())
	if m.Pattern == ReadPages {
		op.Kind = fabric.OpRead
	}
	if m.Pages > 1 {
		size, there := m.Size/m.Pages, rand.Perm(m.Pages)
		for i, here := range rand.Perm(m.Pages) {
			op.Vec = append(op.Vec, op.Buf[here*size:][:size])
			op.Pieces = append(op.Pieces, fabric.Piece{Remote: op.Remote, Offset: uint64(there[i] * size), Len: size})
		}
		op.Buf, op.Remote = nil, fabric.Remote{}
	}
	return timed(m.Spec, 1, func(iterations int) error {
		return repeat(iterations, func() error {
			_, err := m.ep.Do(m.ctx, op)
			return err
		})
	})
}
