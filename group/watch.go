package group

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/go-ofi/gofabric/eq"
)

// How a failure reaches everybody. A rank's neighbours are those at a power of two from it around a group's ring.
// Join and Split connect them, and a collective waits only for neighbours, or else for ranks that it also sends to.
// So whoever depends on a rank hears when its connection ends. A rank that learns of a failure sends a note to all
// that it has met, and disconnects. They find the note, and do the same.

// watchInterval is how often a rank looks for notices, and for calls that have stalled. Only tests change it.
var watchInterval = 100 * time.Millisecond

func (j *job) startWatching() {
	j.background.Go(j.followEvents)
	ticks := time.NewTicker(watchInterval)
	j.background.Go(func() {
		defer ticks.Stop()
		for {
			select {
			case <-j.world.done:
				return
			case <-ticks.C:
				j.tick()
			}
		}
	})
}

func (j *job) tick() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failLocked(nil) == nil {
		for _, c := range j.groups {
			c.remind()
		}
	}
}

func (j *job) followEvents() {
	for {
		event, err := j.events.Wait(context.Background())
		if err != nil {
			_ = j.fail(errDomainClosed)
			return
		}
		if p := j.byAddr[event.Addr]; p != nil && event.Kind == eq.PeerLost {
			j.lost(p, event.Err)
		}
	}
}

// lost handles the end of a connection. A rank that has closed cleanly fails only those who still need it.
func (j *job) lost(p *peer, cause error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !errors.Is(cause, io.EOF) && !p.left.Load() {
		j.anyDied = true
		_ = j.failLocked(j.blame(p, cause))
	} else {
		p.left.Store(true)
		_ = j.failLocked(nil)
	}
	// What was posted after the connection had ended would wait for a new one.
	for j.ep.Cancel((*noticeToken)(p)) {
	}
	for _, c := range j.groups {
		if l := c.links[p]; l != nil {
			l.cancel(j.ep)
		}
	}
}

// fail breaks the job, and returns what broke it first. A notice that has arrived is the deeper cause of f. With a
// nil f it only reads the notices, and returns nil if the job is whole.
func (j *job) fail(f *Failure) *Failure {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failLocked(f)
}

func (j *job) failLocked(f *Failure) *Failure {
	if first := j.broken.Load(); first != nil {
		return first
	}
	if noted := j.readNotices(); noted != nil {
		f = noted
	}
	if f != nil {
		j.spread(f)
	}
	return f
}

func (j *job) spread(f *Failure) {
	text := notice{Note: f.note()}.marshal()
	for i := range j.peers {
		if p := &j.peers[i]; p.met {
			j.tell(p, text)
		}
	}
	j.end(f)
	j.background.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), noteLimit)
		defer cancel()
		_ = j.ep.Shutdown(ctx)
	})
}
