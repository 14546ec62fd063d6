package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-ofi/gofabric/internal/fault"
)

var (
	errClosed          = fault.Closed("endpoint")
	errCutOff          = fault.New(fault.ErrUnreachable, "it had not taken everything in time, and %w", errClosed)
	errRecvQueueClosed = errors.New("this end reset the connection, because its RecvQueue was closed under a stalled transfer")
)

func (e *endpoint) Shutdown() {
	if e.closing = true; e.inbox.owner == e {
		e.inbox.failPosted(errClosed)
	}
	e.peers.Shutdown()
	for known := range e.peers.All() {
		p := userOf(known)
		p.waiters.Notify()
		for m := range p.messages.All() {
			if m.request != 0 && m.conn != nil && m.taker == nil {
				m.lose(errClosed)
			}
		}
	}
	e.domain.sessions.Flush()
}

func (e *endpoint) Drained() bool {
	return e.stats.TxPending == 0 && !e.peers.HasSessions() && (!e.recvQueue || e.inbox.holders.Len() == 0) &&
		e.copying+len(e.landings()) == 0
}

func (e *endpoint) Abandon() error {
	e.peers.Disconnect(errCutOff)
	for e.recvQueue && e.inbox.holders.Len() > 0 {
		c := e.inbox.holders.First()
		m := c.matched.First()
		r := m.taker
		if !r.silent && r.canceled == nil {
			r.Withdraw(errClosed)
		}
		if r.message == m { // the link still has the memory
			c.End(errRecvQueueClosed)
		}
	}
	for _, m := range e.landings() {
		m.endCopy(errClosed)
	}
	lost := e.undelivered
	if lost.count == 0 {
		return nil
	}
	// The cause is told in the words of the first operation that met it.
	if first := (*fault.Error)(nil); errors.As(lost.cause, &first) {
		return fmt.Errorf("%d %w; the first, to %s: %w", lost.count, errMayBeLost, first.Peer, first.Err)
	}
	return fmt.Errorf("%d %w: %w", lost.count, errMayBeLost, lost.cause)
}

func (e *endpoint) Close() error {
	err := e.peers.StopListening()
	loop := e.domain.loop
	loop.Lock()
	_ = e.Abandon() // a dial that was answered meanwhile
	_ = loop.Sleep(context.Background(), e.Changed, func() bool { return e.copying == 0 })
	for known := range e.peers.All() {
		for m := range userOf(known).messages.All() {
			m.drop()
		}
	}
	e.peers.Forget()
	e.AV.Leave(e)
	delete(e.domain.endpoints, e)
	loop.Unlock()
	e.peers.Wait()
	return err
}
