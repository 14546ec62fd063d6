package auto

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/netip"
	"strings"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

// listener is all that one endpoint listens on.
type listener struct {
	driver.Listener                            // tcp's, which names it
	others          map[string]driver.Listener // by provider, or on tcp by the address that it is bound to
	cards           netaddr.Table              // that it may use
	paths           []string
	missing         map[string]error
}

func (t *transport) Listen(a driver.ListenAttr, offer func(link.Request)) (_ driver.Listener, err error) {
	l := &listener{others: make(map[string]driver.Listener), missing: maps.Clone(t.missing)}
	if l.Listener, err = t.members[0].Listen(a, offer); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), a.Timeout)
	defer cancel()
	bound, public, _ := netaddr.Bind(ctx, t.info, a.Source) // as tcp has just done
	asked, _ := netaddr.Source(ctx, tcp, a.Source)
	// The Info's own address only says which of its cards is first.
	confined := a.Source != t.info.Source && asked.Addr().IsValid() && !asked.Addr().IsUnspecified()
	for _, card := range t.cards {
		if !confined || bound.Addr() == card.IP() {
			l.cards = append(l.cards, card)
		}
	}
	listen := func(m *member, key, source string) {
		a.Source, a.Adopt, a.Advertise = source, nil, ""
		if m.provider == tcp {
			a.Advertise = source
		}
		other, err := m.Listen(a, offer)
		if err != nil {
			l.missing[key] = err
			t.logger.Warn("a path cannot be opened", "path", key, "cause", err)
			return
		}
		l.others[key], l.paths = other, append(l.paths, other.Name())
	}
	if m := t.member(shm); m != nil {
		listen(m, shm, shm+"://"+providerName+"-"+strings.ToLower(rand.Text()))
	}
	if m := t.member(verbs); m != nil && l.cards.Has(addressOf(m.info.Source)) {
		listen(m, verbs, m.info.Source)
	} else if m != nil {
		l.missing[verbs] = errors.New("the endpoint is confined to another address")
	}
	own, _ := netaddr.Parse(tcp, l.Name())
	for _, card := range l.cards {
		if bound.Addr().IsUnspecified() || card.IP() == public {
			l.paths = append(l.paths, netaddr.Format(tcp, netip.AddrPortFrom(card.IP(), own.Port())))
		} else {
			listen(t.members[0], card.IP().String(), card.IP().String())
		}
	}
	return l, nil
}

// addressOf returns that of a name, with or without its scheme.
func addressOf(name string) netip.Addr {
	_, rest := netaddr.Split(name)
	at, _ := netip.ParseAddrPort(rest)
	return at.Addr()
}

// Paths implements link.Router.
func (*transport) Paths(own driver.Listener) []string { return own.(*listener).paths }

// towards returns the card that is on the same network as an address.
func (l *listener) towards(ip netip.Addr) (card netaddr.Address, found bool) {
	for _, card := range l.cards {
		if card.Prefix.Contains(ip) {
			return card, true
		}
	}
	return card, false
}

// from returns the listener that a dial to a name is to come from.
func (l *listener) from(name string) driver.Listener {
	key, _ := netaddr.Split(name)
	if card, found := l.towards(addressOf(name)); found && key == tcp {
		key = card.IP().String()
	}
	if other := l.others[key]; other != nil {
		return other
	}
	return l.Listener
}

func (l *listener) Close() error {
	err := l.Listener.Close()
	for _, other := range l.others {
		err = errors.Join(err, other.Close())
	}
	return err
}
