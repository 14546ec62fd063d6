package group

import "github.com/go-ofi/gofabric/fabric"

// How calls that do not match are found when no message shows it. A rank whose call stalls tells the rank that it
// waits for which calls it has made, and that one compares them with its own. Ranks whose calls all match cannot
// wait for each other in a circle, so somewhere along the chain of waiting two differ, or one is merely late.
// Everything here runs under job.mu.

const (
	// statusCalls is how many calls a status has, so that an error can name the first that differed.
	statusCalls = 4
	// reminderTicks is how many of the watcher's ticks pass between a stalled call's statuses.
	reminderTicks = 4
)

// status says how far a rank has come in a group.
type status struct {
	Group uint64       `json:"group"`
	Count uint64       `json:"count"` // of the calls that it has begun
	Calls []loggedCall `json:"calls"` // the last of them
	Ask   bool         `json:"ask,omitempty"`
}

func (c *communicator) status(ask bool) []byte {
	s := status{Group: c.key, Ask: ask}
	s.Count, s.Calls = c.log.latest(statusCalls)
	return notice{Status: &s}.marshal()
}

// stall is for how many ticks a group has been in one call.
type stall struct {
	call  uint64
	ticks int
}

// remind runs at each tick.
func (c *communicator) remind() {
	awaited := c.awaited.Load()
	if number := c.log.count(); awaited == nil || number != c.stall.call || !c.isRunning() {
		c.stall = stall{call: number}
		return
	}
	if c.stall.ticks++; c.stall.ticks%reminderTicks == 1 {
		c.job.tell(awaited, c.status(false))
	}
}

func (c *communicator) isRunning() bool {
	idle := c.running.TryLock()
	if idle {
		c.running.Unlock()
	}
	return !idle
}

// sayFarewell leaves a status behind, if no rank may have compared this one's last call.
func (c *communicator) sayFarewell() {
	if _, last := c.log.latest(1); len(last) == 1 && last[0].Kind.rooted() {
		text := c.status(false)
		for p := range c.links { // which the first call made to all neighbours
			c.job.tell(p, text)
		}
	}
}

func (c *communicator) hear(from *peer, s status) *Failure {
	s.Calls = s.Calls[max(0, len(s.Calls)-statusCalls):]
	c.heard[from] = s
	if f := c.compare(from); f != nil {
		return f
	}
	if c.ended.Load() != nil && s.Count > c.log.count() {
		return left(c.job.self(), from)
	}
	if s.Ask {
		c.job.tell(from, c.status(false))
	}
	return nil
}

// compare looks for a difference between this rank's calls and those that p last told of.
func (c *communicator) compare(p *peer) *Failure {
	s, self := c.heard[p], c.job.self()
	var differs uint64
	for i, theirs := range s.Calls {
		number := s.Count - uint64(len(s.Calls)-1-i)
		switch ours, found := c.log.find(number); {
		case !found:
		case !ours.agrees(theirs.call):
			return errorf(fabric.ErrInvalid, "rank %d called %v, but rank %d called %v; they are %v and %v",
				p.rank, theirs.call, self.rank, ours.call, p.process, self.process).at(p, self)
		case ours.Digest != theirs.Digest:
			differs = number
		}
	}
	if differs > 0 {
		return outOfStep(p, self)
	}
	return nil
}

func outOfStep(a, b *peer) *Failure {
	return errorf(fabric.ErrInvalid, "%v and %v have not made the same calls; all ranks must, in the same order", a, b).at(a, b)
}

func left(gone, waiter *peer) *Failure {
	return errorf(fabric.ErrUnreachable, "rank %d left the group while rank %d still needed it; it was %v",
		gone.rank, waiter.rank, gone.process).at(gone)
}
