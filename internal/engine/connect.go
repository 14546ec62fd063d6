package engine

import (
	"errors"
	"time"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/list"
)

var errDisconnected = errors.New("this end has called Disconnect")

// connect is a call that waits for its peer to have a session.
type connect struct {
	node   list.Node[connect]
	peer   *peer
	record *addr.Record
	call   *driver.Call
	began  time.Time
}

// Connect implements driver.Connector.
func (e *endpoint) Connect(to *addr.Record, call *driver.Call) error {
	if p := e.known(to); p != nil && p.conn != nil {
		e.domain.sessions.CatchUp()
	}
	p, err := e.peerFor(to)
	if err != nil {
		return err
	}
	if call.Done = p.connected(); call.Done {
		return nil
	}
	if err := p.undiallable(to); err != nil {
		return err
	}
	k := &connect{peer: p, record: to, call: call, began: time.Now()}
	call.Handle = k
	p.connects.Push(&k.node, k)
	p.Advance()
	return nil
}

func (p *peer) connected() bool {
	return p.conn != nil && !p.conn.PeerIsClosing() && !p.conn.IsSuspended()
}

func (k *connect) end(err error) {
	k.peer.connects.Remove(&k.node)
	k.call.Entry.Err, k.call.Done = err, true
	k.call.Ended.Notify()
}

// Withdraw implements driver.Handle.
func (k *connect) Withdraw(cause error) { k.end(fault.Waiting(cause, k.peer.waitsForSession())) }

// Abort implements driver.Handle.
func (k *connect) Abort(cause error) { k.end(cause) }

func (p *peer) endConnects(err error) {
	for k := range p.connects.All() {
		k.end(err)
	}
}

// Refused implements peers.User. Transmits wait on, since start order must not matter to them.
func (p *peer) Refused(err error) { p.endConnects(dialError(err)) }

// Disconnect implements driver.Connector.
func (e *endpoint) Disconnect(to *addr.Record) {
	p := e.known(to)
	if p == nil {
		return
	}
	err := fault.New(fault.ErrUnreachable, "%w", errDisconnected)
	for _, r := range directedAt(p) {
		r.fail(err)
	}
	p.Unreachable(err)
	p.Disconnect(errDisconnected)
	p.unreported, p.lost = gap{}, nil // the program knows
}
