package group

import (
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// Group is this process's place in a job, or in a part of one (fid_mc). Its collectives and [Group.Start] must
// be called one after the other. All else is safe for concurrent use, and so are different groups.
type Group struct {
	*communicator
	order order
}

// communicator is the state of a group. The functions that run under Start get further handles on it.
type communicator struct {
	job        *job
	rank, size int
	seats      []seat // by rank
	key        uint64 // names the group, the same on all its ranks
	mailbox    uint16 // tells this group's messages from those of this process's other groups

	ended      atomic.Pointer[Failure]
	done       chan struct{}
	overlapped atomic.Bool          // two calls had no order, so neither has a result
	awaited    atomic.Pointer[peer] // whom the latest call has waited for last
	log        callLog
	operators  operatorCache

	// These are under job.mu.
	links map[*peer]*link
	heard map[*peer]status // the latest from each
	stall stall

	// These are under running.
	running   sync.Mutex
	current   call
	digest    uint32 // of the calls so far
	metAll    bool
	workspace [2]workspace
	stage     stage
	vectors   [2][2][]byte // one for a send, and one for a receive
}

// seat is one rank of a group.
type seat struct {
	*peer
	mailbox uint16
	link    *link // nil until it is needed
}

// Rank returns this process's number, from 0 to Size-1.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks.
func (g *Group) Size() int { return g.size }

// Addr returns a rank's address, for the endpoint that was given to [Join]. It stays valid after Close. For a
// rank that does not exist it returns one that gives [fabric.ErrInvalid].
func (g *Group) Addr(rank int) av.Addr {
	if rank < 0 || rank >= g.size {
		return g.seats[0].private // which is of another vector
	}
	return g.seats[rank].public
}

// Peers describes the traffic of the private endpoint, which all groups of the job share.
func (g *Group) Peers() []fabric.PeerStats { return g.job.ep.Peers() }

// Done returns a channel that is closed when the group breaks or is closed, whether or not a call is under way.
func (g *Group) Done() <-chan struct{} { return g.done }

// Err returns nil until Done is closed, and then the [Failure] that every collective returns.
func (g *Group) Err() error {
	if f := g.ended.Load(); f != nil {
		return f
	}
	return nil
}

// Close delivers what this rank owes to collectives that it has finished, for as long as the ranks that need it
// are alive, and leaves the group. It does not wait for the others to leave, and the endpoint that was given to
// [Join] stays open. Calls that are under way or pending fail.
//
// Closing the group from Join closes those that were split from it. A rank that exits with neither that group nor
// its domain closed counts as dead.
func (g *Group) Close() error {
	switch {
	case g == nil || g.communicator == nil:
		return nil // as after a Join that failed
	case g.communicator == g.job.world:
		return g.job.close()
	}
	g.leave()
	return nil
}

var errClosed = errorf(fabric.ErrClosed, "the group is closed")

// end makes f the result of all later calls, unless they have one.
func (c *communicator) end(f *Failure) {
	if c.ended.CompareAndSwap(nil, f) {
		close(c.done)
	}
}

// release waits for the call that is under way, and frees the working memory. The group has ended.
func (c *communicator) release() {
	c.running.Lock()
	defer c.running.Unlock()
	c.workspace, c.vectors = [2]workspace{}, [2][2][]byte{}
	c.stage.close()
}

// at returns the rank that is offset from this one, around the ring. The offset is at most Size either way.
func (c *communicator) at(offset int) int { return c.wrap(c.rank + offset) }

func (c *communicator) wrap(rank int) int {
	switch {
	case rank < 0:
		return rank + c.size
	case rank >= c.size:
		return rank - c.size
	}
	return rank
}
