package auto

import (
	"context"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

func (t *transport) Dial(ctx context.Context, a link.DialAttr) (link.Link, link.Handshake, error) {
	if a.Joining {
		select {
		case t.joins <- struct{}{}:
			defer func() { <-t.joins }()
		case <-ctx.Done():
			return nil, link.Handshake{}, ctx.Err()
		}
	}
	if len(a.Others) > 0 {
		return t.race(ctx, a)
	}
	return t.dial(ctx, a)
}

func (t *transport) dial(ctx context.Context, a link.DialAttr) (link.Link, link.Handshake, error) {
	m := t.members[0]
	if provider, _ := netaddr.Split(a.Name); a.Joining {
		m = t.member(provider)
	}
	if own, ok := a.From.(*listener); ok {
		a.From = own.from(a.Name)
	}
	return m.Dial(ctx, a)
}

// race dials all of a peer's cards at once, since nothing says which of them still work. The peer is taken to be gone
// only if they all refuse.
func (t *transport) race(ctx context.Context, a link.DialAttr) (link.Link, link.Handshake, error) {
	type result struct {
		link   link.Link
		answer link.Handshake
		err    error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	names, results := append([]string{a.Name}, a.Others...), make(chan result)
	for _, name := range names {
		one := a
		one.Name = name
		go func() {
			l, answer, err := t.dial(ctx, one)
			results <- result{l, answer, err}
		}()
	}
	var best result
	for range names {
		switch r := <-results; {
		case r.err == nil && best.link == nil:
			best = r
			cancel()
		case r.err == nil:
			r.link.Close()
		case best.link == nil && (best.err == nil || fault.NothingListens(best.err)):
			best = r
		}
	}
	return best.link, best.answer, best.err
}
