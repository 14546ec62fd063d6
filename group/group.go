package group

import (
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
)

// Group is this process's place in a job (fid_mc). Every method is safe for concurrent use.
type Group struct {
	rank, size int
	peers      []peer
	injectSize int

	ep      *fabric.Endpoint
	entries *cq.Queue
	events  *eq.Queue

	broken     atomic.Pointer[failure]
	metAll     atomic.Bool // this rank has dealt with more than its neighbours
	noteLock   sync.Mutex  // held from taking a note until the group is broken by it
	background sync.WaitGroup
	closing    sync.Once

	// These are under running.
	running   sync.Mutex
	current   call
	entry     [1]cq.Entry
	vectors   [2][2][]byte // one for a send, and one for a receive
	workspace [2]workspace
}

type peer struct {
	rank            int
	public, private av.Addr
	left            atomic.Bool // it has closed cleanly
	blamed          atomic.Bool
}

// Rank returns this process's number, from 0 to Size-1.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks.
func (g *Group) Size() int { return g.size }

// Addr returns a rank's address, for the endpoint that was given to [Join]. It stays valid after Close. For a
// rank that does not exist it returns one that gives [fabric.ErrInvalid].
func (g *Group) Addr(rank int) av.Addr {
	if rank < 0 || rank >= g.size {
		return g.peers[0].private // which is of another vector
	}
	return g.peers[rank].public
}

// Close delivers what this rank owes to collectives that it has finished, and leaves the group. It does not
// wait for the other ranks to leave, and the endpoint that was given to [Join] stays open. A rank that exits
// with neither the group nor its domain closed counts as dead.
func (g *Group) Close() (err error) {
	if g == nil {
		return nil // as after a Join that failed
	}
	g.closing.Do(func() {
		g.noteLock.Lock()
		healthy := g.broken.CompareAndSwap(nil, errClosed)
		g.noteLock.Unlock()
		if g.events != nil {
			_ = g.events.Close()
		}
		g.background.Wait()
		if g.ep != nil {
			if closeErr := g.ep.Close(); healthy {
				err = closeErr
			}
		}
		g.running.Lock()
		defer g.running.Unlock()
		g.workspace = [2]workspace{}
		if g.entries != nil {
			_ = g.entries.Close()
		}
	})
	return err
}

var errClosed = errorf(fabric.ErrClosed, "the group is closed")

// at returns the rank that is offset from this one, around the ring. The offset is at most Size either way.
func (g *Group) at(offset int) int { return g.wrap(g.rank + offset) }

func (g *Group) wrap(rank int) int {
	switch {
	case rank < 0:
		return rank + g.size
	case rank >= g.size:
		return rank - g.size
	}
	return rank
}
