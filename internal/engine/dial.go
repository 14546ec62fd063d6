package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
)

const (
	firstBackoff   = time.Millisecond
	longestBackoff = 100 * time.Millisecond
)

// connecting is the effort to reach an RDM peer that has transmits queued. It spans many attempts.
type connecting struct {
	name     string
	deadline time.Time
	backoff  time.Duration
	cause    error              // of the last failure
	cancel   context.CancelFunc // of the attempt under way, or nil
}

// advance dials p if it needs a connection and none is on its way, or gives up.
func (p *peer) advance() {
	e, k := p.ep, p.connecting
	if p.conn != nil || p.admitting > 0 || p.hasCandidate() || k != nil && k.cancel != nil || e.only != nil {
		return
	}
	if p.queue.Len() == 0 {
		p.stopConnecting()
		p.forgetIfIdle()
		return
	}
	if k == nil {
		// The last tenth is for the verdict to arrive within PeerTimeout.
		k = &connecting{name: p.queue.First().record.Name(), deadline: cmp.Or(p.needed, time.Now()).Add(e.PeerTimeout / 10 * 9)}
		p.connecting, p.lost = k, nil
		if len(p.conns) == 0 {
			p.keepOnly(k.name)
		}
	} else if time.Until(k.deadline) <= k.backoff {
		p.giveUp(fault.New(fault.ErrUnreachable,
			"no connection within %v (PeerTimeout); is it running, and is that its name? The last attempt: %w", e.PeerTimeout, k.cause))
		return
	}
	p.attempt(k)
}

func (p *peer) hasCandidate() bool {
	for _, c := range p.conns {
		if !c.opened {
			return true
		}
	}
	return false
}

func (p *peer) attempt(k *connecting) {
	e := p.ep
	attr := link.DialAttr{
		Name: k.name, From: e.listener, Timeout: time.Until(k.deadline) - k.backoff, Patience: e.HandshakeTimeout,
		Hello: link.Hello{Type: driver.RDM, ID: e.id, Conn: random(), Replaces: p.lastConn, Name: e.name},
	}
	if p.knownGo {
		attr.Patience = attr.Timeout
	}
	ctx, cancel := context.WithCancel(context.Background())
	delay := k.backoff
	k.cancel, k.cause = cancel, errHandshakeCut
	k.backoff = max(firstBackoff, min(2*k.backoff, longestBackoff, e.PeerTimeout/20))

	e.dials.Go(func() {
		defer cancel()
		if !sleep(ctx, delay) {
			return
		}
		l, answer, err := e.domain.transport.Dial(ctx, attr)
		e.domain.locked(func() {
			if p.connecting != k || ctx.Err() != nil {
				return
			}
			k.cancel = nil
			if err != nil {
				p.dialFailed(answer, err)
				return
			}
			answer.Conn, answer.Replaces = attr.Hello.Conn, 0
			p.dialled(l, answer)
			l = nil
		})
		if l != nil {
			l.Close()
		}
	})
}

var errHandshakeCut = errors.New("the connection ended during its handshake")

func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (p *peer) dialFailed(answer link.Hello, err error) {
	p.ep.domain.logger.Debug("dial failed", "peer", p.name(), "cause", err)
	switch {
	case answer.Reason == reasonClosing: // its successor may be about to start
		p.connecting.cause = errors.New(reasonClosing)
	case isFinal(err) && p.conn == nil:
		p.giveUp(err)
		return
	default:
		p.connecting.cause = err
	}
	p.advance()
}

func isFinal(err error) bool {
	return errors.Is(err, fault.ErrRejected) || errors.Is(err, fault.ErrUnsupported) ||
		errors.Is(err, fault.ErrAccess) || errors.Is(err, fault.ErrInvalid)
}

// dialError makes sure that a transport's error matches a sentinel.
func dialError(err error) error {
	if isFinal(err) || errors.Is(err, fault.ErrUnreachable) {
		return err
	}
	return fault.New(fault.ErrUnreachable, "%w", err)
}

func (p *peer) giveUp(err error) {
	p.ep.domain.logger.Warn("cannot connect", "peer", p.name(), "cause", err)
	p.stopConnecting()
	p.failUnstarted(err)
	p.reportLostInjects()
	if p.reconnects { // it is still lost, and no reply will come; one that was never there may only be late
		for _, r := range p.ep.inbox.directedAt(p) {
			r.Withdraw(err)
		}
	}
	p.forgetIfIdle()
}

func (p *peer) stopConnecting() {
	if k := p.connecting; k != nil && k.cancel != nil {
		k.cancel()
	}
	p.connecting, p.needed = nil, time.Time{}
}
