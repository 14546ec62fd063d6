package engine

import (
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
)

// conn is the engine's state for one link, and that link's sink.
type conn struct {
	domain *domain
	ep     *endpoint
	peer   *peer

	link       link.Link
	briefer    link.Briefer
	pack       *link.Pack
	direct     link.Direct // or nil
	maxPayload int
	foreign    bool
	nonce      uint64
	via        string

	opened bool
	broken error // the next service ends it
	ended  bool

	dirtyNode list.Node[conn]
	dirty     bool

	out    outbound
	in     inbound
	window window
	life   life

	// The goodbye, each way.
	sentClosing, sentBye, gotClosing, gotBye bool
	refusing                                 bool // gotClosing has been acted on
	grace                                    *time.Timer
}

// start makes a connection of l, or closes l.
func (p *peer) start(l link.Link) (*conn, error) {
	e, limits := p.ep, l.Limits()
	c := &conn{domain: e.domain, ep: e, peer: p, link: l, maxPayload: limits.MaxPayload, foreign: limits.Foreign}
	c.direct, _ = l.(link.Direct)
	if c.briefer, _ = l.(link.Briefer); c.briefer == nil {
		c.briefer = (*expander)(c)
	}
	c.pack = c.briefer.Pack()
	if err := l.Start(c); err != nil {
		l.Close()
		return nil, fault.New(fault.ErrUnreachable, "%w", err)
	}
	p.conns = append(p.conns, c)
	e.conns++
	e.domain.conns[c] = struct{}{}
	e.domain.loop.Stir()
	c.watch()
	return c, nil
}

// markDirty asks for service: at the end of this poll, or else at the next, or by the loop's timer.
func (c *conn) markDirty() {
	if c.dirty || c.ended {
		return
	}
	d := c.domain
	c.dirty = true
	d.dirty.Push(&c.dirtyNode, c)
	if !d.polling {
		d.loop.Defer()
	}
}

func (c *conn) markClean() {
	if c.dirty {
		c.dirty = false
		c.domain.dirty.Remove(&c.dirtyNode)
	}
}

// fail ends c at its next service. It returns false, which is what tells a link to stop.
func (c *conn) fail(cause error) bool {
	if c.broken == nil {
		c.broken = cause
		c.markDirty()
	}
	return false
}

// service does all that c has to do now, and writes it out. It is never called from inside a link.
func (c *conn) service() {
	c.markClean()
	if c.broken != nil {
		c.end(c.broken)
		return
	}
	if !c.opened && c.window.heardCredit {
		if c.peer.conn != c {
			c.choose()
		}
		c.open()
		c.markClean()
	}
	if c.in.resume {
		c.in.resume = false
		c.link.Resume()
		c.domain.loop.Stir()
	}
	c.pump()
	leaving := c.ep.closing || c.gotClosing || c.gotBye
	if leaving {
		c.sayGoodbye()
	}
	gone := c.link.Flush()
	if !gone {
		c.domain.loop.Stir()
	}
	if leaving {
		c.endIfDone(gone)
	}
}
