package udp

import (
	"container/list"
	"net/netip"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

// peers translates between records and socket addresses without allocating.
//
// Anybody can send a datagram, so the senders that are remembered are bounded. The record of one
// that is forgotten expires, unless the user has inserted it.
type peers struct {
	table     *addr.Table
	byIndex   []destination
	byAddress map[netip.AddrPort]*list.Element
	senders   list.List // of destination, the most recent first
	limit     int
}

type destination struct {
	record  *addr.Record
	address netip.AddrPort
}

func newPeers(table *addr.Table, limit int) peers {
	return peers{table: table, byAddress: make(map[netip.AddrPort]*list.Element), limit: limit}
}

// address returns where to send to r.
func (p *peers) address(r *addr.Record) (netip.AddrPort, error) {
	if missing := r.Index() + 1 - len(p.byIndex); missing > 0 {
		p.byIndex = append(p.byIndex, make([]destination, missing)...)
	}
	known := &p.byIndex[r.Index()]
	if known.record != r {
		a, err := netaddr.Parse(scheme, r.Name())
		if err != nil {
			return a, err
		}
		*known = destination{r, a}
	}
	return known.address, nil
}

// sender returns a live record for the source of a datagram.
func (p *peers) sender(from netip.AddrPort) *addr.Record {
	element := p.byAddress[from]
	if element == nil {
		if p.senders.Len() >= p.limit {
			p.forget(p.senders.Back())
		}
		element = p.senders.PushFront(destination{p.table.Hold(netaddr.Format(scheme, from)), from})
		p.byAddress[from] = element
	}
	p.senders.MoveToFront(element)
	return senderOf(element).record
}

func senderOf(element *list.Element) destination {
	return element.Value.(destination) //nolint:forcetypeassert // the list holds nothing else
}

func (p *peers) forget(element *list.Element) {
	sender := senderOf(element)
	p.senders.Remove(element)
	delete(p.byAddress, sender.address)
	p.table.Release(sender.record)
}

func (p *peers) forgetAll() {
	for p.senders.Len() > 0 {
		p.forget(p.senders.Back())
	}
}

// Removed implements addr.User.
func (p *peers) Removed(r *addr.Record) {
	if a, err := p.address(r); err == nil && p.byAddress[a] != nil {
		p.forget(p.byAddress[a])
	}
}
