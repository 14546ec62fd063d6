package group

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
)

// job is what a process's groups share: one private endpoint, and one fate.
type job struct {
	rank       int
	peers      []peer
	byAddr     map[av.Addr]*peer
	world      *communicator
	injectSize int
	bigEndian  bool
	staged     bool // sends go through a stage

	ep          *fabric.Endpoint
	completions completions
	events      *eq.Queue

	broken     atomic.Pointer[Failure]
	background sync.WaitGroup
	closing    sync.Once

	// These are under mu, which is also held from reading a note until the job is broken by it.
	mu          sync.Mutex
	groups      map[uint16]*communicator // the open ones, by mailbox
	retired     []*communicator          // the last to be closed, for ranks that are still in their calls
	nextMailbox uint16
	anyDied     bool
}

// peer is a rank of the whole job.
type peer struct {
	rank            int
	process         Process
	public, private av.Addr
	left            atomic.Bool // it has closed cleanly

	// These are under job.mu.
	met  bool // there is a connection, or will be
	dead bool
}

func (j *job) close() (err error) {
	j.closing.Do(func() {
		j.mu.Lock()
		healthy := j.failLocked(nil) == nil
		if healthy {
			for _, c := range j.groups {
				c.sayFarewell()
			}
			j.end(errClosed)
		}
		groups := j.allGroups()
		j.mu.Unlock()
		for _, c := range groups {
			c.release()
		}
		var undelivered error
		if healthy {
			// No deadline: a busy rank takes what it is owed when it gets there, and a silent one times out.
			undelivered = j.ep.Shutdown(context.Background())
		}
		_ = j.events.Close()
		j.background.Wait()
		_ = j.ep.Close()
		_ = j.completions.queue.Close()
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.anyDied { // one that left of its own accord needed no more
			err = undelivered
		}
	})
	return err
}

// end ends every group with f, and wakes the calls that are under way.
func (j *job) end(f *Failure) {
	j.broken.Store(f)
	for _, c := range j.groups {
		c.end(f)
		for _, l := range c.links {
			l.cancel(j.ep)
		}
	}
}

func (j *job) allGroups() []*communicator {
	all := slices.Clone(j.retired)
	for _, c := range j.groups {
		all = append(all, c)
	}
	return all
}
