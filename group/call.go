package group

import (
	"context"
	"fmt"

	"github.com/go-ofi/gofabric/fabric"
)

// kind says which collective a message is of. Its values travel in tags.
type kind uint8

const (
	kindJoin kind = iota + 1
	kindBarrier
	kindBroadcast
	kindGather
	kindScatter
	kindAllgather
	kindAlltoall
	kindReduce
	kindAllreduce
)

func (k kind) String() string {
	names := [...]string{"Join", "Barrier", "Broadcast", "Gather", "Scatter", "Allgather", "Alltoall", "Reduce", "Allreduce"}
	if k < kindJoin || int(k) > len(names) {
		return fmt.Sprintf("collective %d", uint8(k))
	}
	return names[k-1]
}

// call is what all ranks must agree on in one collective. Messages between two ranks keep their order, so the
// tag is not needed for matching. It carries the call instead, for the receiver to compare with its own.
type call struct {
	kind  kind
	count uint8 // of the group's calls so far, modulo 256
	root  int
	size  uint32 // bytes for each rank, modulo 2^32
}

const rootBits = 20

func (c call) tag() uint64 {
	return uint64(c.kind)<<60 | uint64(c.count)<<52 | uint64(c.root)<<32 | uint64(c.size)
}

func callOf(tag uint64) call {
	return call{kind: kind(tag >> 60), count: uint8(tag >> 52), root: int(tag >> 32 & (1<<rootBits - 1)), size: uint32(tag)}
}

func (c call) String() string {
	switch c.kind {
	case kindJoin, kindBarrier:
		return c.kind.String()
	case kindBroadcast, kindGather, kindScatter, kindReduce:
		return fmt.Sprintf("%v of %d bytes with root %d", c.kind, c.size, c.root)
	default:
		return fmt.Sprintf("%v of %d bytes", c.kind, c.size)
	}
}

// collective runs one call's steps. If they fail, they have broken the group.
func (g *Group) collective(ctx context.Context, c call, steps func(context.Context) error) error {
	switch {
	case g == nil || g.ep == nil || ctx == nil:
		return errorf(fabric.ErrInvalid, "%v needs a context, and a group that came from Join", c.kind)
	case c.root < 0 || c.root >= g.size:
		return errorf(fabric.ErrInvalid, "the root of %v is %d, but the ranks are 0 to %d", c.kind, c.root, g.size-1)
	}
	g.running.Lock()
	defer g.running.Unlock()
	if f := g.broken.Load(); f != nil {
		return f
	}
	c.count = g.current.count + 1
	g.current = c
	return steps(ctx)
}
