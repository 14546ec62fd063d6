package engine

import (
	"time"

	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/wire"
)

// conn is the operations on one session. It implements session.Handler, and so is its link's sink.
type conn struct {
	ep     *endpoint
	peer   *peer
	credit flow.Sender
	window flow.Window
	// refused has a bit for each kind of operation that the peer cannot be sent.
	refused    uint16
	lastInject uint64 // the newest frame that ended a transmit which wrote no entry
	session.Session

	// Transmits that have started, by stage.
	lanes            [laneCount]stage
	requesting       stage // a rendezvous waits for its match
	awaiting         stage // an acknowledgement, in order of number
	reading          stage // a response
	departing        stage // to have left this process, in order of position
	byID             map[uint64]*transmit
	started          int // how many of them have a caller
	turn             lane
	sole             *transmit // the transfer that a Serial link is in the middle of
	lastAccess       uint64    // the newest frame that a direct access must not pass
	canceledAccesses []canceledAccess
	refusing         bool // the peer's Closing has been acted on
	direct, vectored bool // as the link is

	// What is being received.
	chunk
	listed    []wire.Piece // for the next frame
	transfers []*transfer
	requests  map[uint64]*message // rendezvous, by id
	matched   list.List[message]  // that have a receive, and are not whole
	holdNode  list.Node[conn]     // in inbox.holders, while there are any
	stall

	used        bool // the peer has sent an operation
	grantDue    bool
	starved     bool // it is in inbox.starved
	starvedNode list.Node[conn]
	retrying    bool      // it is in domain.fullQueues
	fullSince   time.Time // zero unless the peer has no credit
	fullTimed   bool      // it is in domain.fullCredit, or has been logged
}

func (p *peer) NewSession(limits link.Limits) *session.Session {
	e := p.ep
	c := &conn{ep: e, peer: p, window: p.account.NewWindow(), grantDue: true}
	c.Init(e.domain.sessions, c, limits, e.PeerTimeout)
	for kind := range lastKind + 1 {
		if c.refusal(kind) != nil {
			c.refused |= 1 << kind
		}
	}
	return &c.Session
}

func (c *conn) Opened() {
	e, p := c.ep, c.peer
	if c.Relinked(); !c.Current() {
		return
	}
	p.conn, p.lost, p.needed = c, nil, time.Time{}
	if e.stats.Connects++; p.lostBefore {
		e.stats.Reconnects++
	}
	e.domain.logger.Info("connected", "peer", p.Name())
	p.endConnects(nil)
}

func (c *conn) Relinked() {
	_, c.vectored = c.Link().(link.Vectored)
	if _, c.direct = c.Link().(link.Direct); c.peer.connected() {
		c.peer.endConnects(nil)
	}
}

func (c *conn) Work() (work session.Work) {
	e, p := c.ep, c.peer
	for i := range c.lanes {
		if c.lanes[i].Len() > 0 {
			work |= session.Sending
		}
	}
	if c.started > 0 {
		work |= session.Awaiting
	}
	if p.pending.Len() > 0 {
		work |= session.Pending
	}
	awaited := p.directed.Len() > 0 || e.only != nil && e.Shared == nil && e.inbox.posted > 0
	if len(c.transfers)+c.matched.Len()+c.due > 0 || awaited && p.conn == c {
		work |= session.Receiving
	}
	return work
}
