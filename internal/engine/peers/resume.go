package peers

import (
	"cmp"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/uptime"
	"github.com/go-ofi/gofabric/internal/wire"
)

// A session whose link breaks goes on over another. Both ends dial, with the session's token and their count of
// bytes, if they know a name that reaches the other. So either learns at once that its peer has gone.
//
// The end that dialled first settles crossed dials. It numbers the links, and turns the other's dials away for
// as long as its own may yet succeed: they took a way that is known to work.

// headStart is how long the end that accepted waits before it dials, beyond the round trips of the other's dial.
const headStart = 5 * time.Millisecond

// resumer is a session's part in that.
type resumer struct {
	name       string // that reaches the peer, or ""
	generation uint64 // of the last link
	offered    uint64 // the highest so far, at the end that dialled
	brokeAt    time.Time
	effort     *effort
}

// reach notes a name that leads to the peer.
func (c *conn) reach(name string) { c.name = cmp.Or(c.name, name) }

// Suspended implements session.Owner.
func (c *conn) Suspended() {
	d := c.peer.dir
	d.Logger.Info("connection broken; resuming", "peer", c.peer.Name())
	c.stopResuming()
	if c.brokeAt = time.Now(); c.name == "" {
		return
	}
	if c.effort = (&effort{at: c.name}); c.routing != nil {
		c.effort.others = c.routing.route.Others()
	}
	if !c.dialled {
		c.effort.backoff = min(headStart+4*c.RoundTrip(), d.PeerTimeout/4)
	}
	c.redial()
}

// redial makes one attempt. The session's silence ends the effort.
func (c *conn) redial() {
	d := c.peer.dir
	c.effort.deadline.Stop()
	c.effort.deadline = uptime.Start(c.effort.backoff+d.PeerTimeout/3, nil)
	failed := func(err error) {
		switch gone := IsFinal(err) || fault.NothingListens(err); {
		case !gone && (c.IsSuspended() || c.MovedAlone()):
			c.redial()
		case c.IsSuspended():
			c.Abandon()
		default: // the link that it has moved to knows better
			c.stopResuming()
		}
	}
	d.dial(c.effort, attempt{
		hello: func() wire.Hello {
			h := wire.Hello{Verb: wire.Rejoin, Token: c.token, Generation: c.generation, Received: c.ReceivedBytes()}
			if c.dialled {
				c.offered++
				h.Verb, h.Generation = wire.Resume, c.offered
			}
			return h
		},
		answered: func(g *greeting, answer wire.Hello) {
			switch {
			case answer.Token == c.token && c.MovedAlone():
				c.stopResuming()
				c.generation = answer.Generation
				g.handOver(c.ReplaceOld(g.link))
			case answer.Token == c.token && c.CanResume(answer.Received):
				c.resume(g, nil, answer.Generation, answer.Received)
			default:
				g.close()
				c.End(wire.Violation("it resumed the session at a byte that was never sent, or is acknowledged"))
			}
		},
		adapted: func(g *greeting, _ *link.Adapted) {
			g.close()
			failed(fault.ErrRejected)
		},
		failed: failed,
	})
}

func (d *Directory) answerResume(g *greeting, h wire.Hello) {
	c := d.byToken[sessionEnd{h.Token, h.Verb == wire.Rejoin}]
	if c == nil || c.Broken() || !g.link.Limits().Resumable {
		g.say(wire.Hello{Verb: wire.Refuse, Text: "it has no such session"})
		return
	}
	if c.MovedAlone() {
		c.stopResuming()
		answer := wire.Hello{Verb: wire.Accept, Token: c.token, Generation: c.generation, Received: c.ReceivedBytes()}
		g.sayAndHandOver(answer, c.ReplaceOld(g.link))
		return
	}
	retry := wire.Hello{Verb: wire.Retry, Text: "a later connection is in use, or on its way"}
	stale := h.Generation <= c.generation
	if c.dialled {
		stale = h.Generation < c.generation && !c.IsSuspended()
	}
	if stale || !c.CanResume(h.Received) {
		g.say(retry)
		return
	}
	c.Suspend(errors.New("the peer has lost it"))
	if c.dialled {
		if time.Since(c.brokeAt) < d.PeerTimeout/10 {
			g.say(retry)
			return
		}
		c.offered++
		h.Generation = c.offered
	}
	answer := wire.Hello{Verb: wire.Accept, Token: c.token, Generation: h.Generation, Received: c.ReceivedBytes()}
	c.resume(g, answer.Append(nil), h.Generation, h.Received)
}

func (c *conn) resume(g *greeting, answer []byte, generation, received uint64) {
	c.stopResuming()
	c.generation = generation
	c.Resume(g.link, answer, received)
	g.handOver(c.Sink())
	c.peer.dir.Logger.Info("connection resumed", "peer", c.peer.Name())
}

func (c *conn) stopResuming() {
	c.effort.stop()
	c.effort = nil
}
