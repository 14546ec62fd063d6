//go:build verbs && cgo && linux

package verbs

import (
	"slices"

	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// lender lets the peer read chunks from the regions that they lie in.
//
// A key cannot be taken back without ending the connection, so a recall moves the loans to a copy. Once the Moved
// packet has arrived, the peer's completion queue has it ahead of any read that could see the memory reused, and
// the peer discards those. It may still make them, so the regions stay registered until the loans are returned.
type lender struct {
	loans    fifo.Queue[lent]
	returned uint64
	moved    *rdma.Registration // of the copy, or nil; nothing more is lent meanwhile
	movedTo  packet.Place
	movedBy  uint64 // the request that tells the peer, once it is issued
}

type lent struct {
	payload []byte
	region  *memory
}

// lendable returns the region to lend a payload from, or nil if it is better copied.
func (c *conn) lendable(payload []byte) *memory {
	if !c.transport.lends || len(payload) <= wire.SmallPayload || len(payload) < leastLoan && c.loans.Len() == 0 {
		return nil
	}
	return c.transport.regions.find(payload)
}

func (c *conn) lend(prefix, payload []byte, region *memory) bool {
	place := packet.Place{Addr: rdma.Address(payload), Key: region.own.RemoteKey, Len: uint32(len(payload))}.Encode()
	if !c.takes() || c.credits <= 2 || c.loans.Len() == maxLoans || c.moved != nil || !c.send(packet.Loan, place[:], prefix) {
		return false
	}
	c.loans.Push(lent{payload, region.hold()})
	c.tickets.Push(ticket{loan: c.returned + uint64(c.loans.Len())})
	return true
}

// Recall has only loans to see to. The peer's device ends reads and writes, with or without its process.
func (c *conn) Recall(what link.Loan) {
	if what != link.Outgoing || c.loans.Len() == 0 || c.moved != nil {
		return
	}
	var payloads [maxLoans][]byte
	for i := range c.loans.Len() {
		payloads[i] = c.loans.At(i).payload
	}
	all := slices.Concat(payloads[:]...)
	moved, err := c.transport.domain.Register(all, rdma.RemoteRead)
	if err != nil {
		c.transport.warnIf(pinFailure("registering a copy", len(all), err), "verbs must wait for a peer to return memory")
		return
	}
	c.moved, c.movedTo = moved, packet.Place{Addr: rdma.Address(all), Key: moved.RemoteKey, Len: uint32(len(all))}
	c.wake()
}

// announceMove spends the credit that spareCredits has kept.
func (c *conn) announceMove() {
	if c.moved == nil || c.movedBy != 0 {
		return
	}
	if place := c.movedTo.Encode(); c.send(packet.Moved, place[:], nil) {
		c.awaitArrival()
		c.movedBy = c.issued
	}
}

func (c *conn) hasMoved() bool { return c.movedBy != 0 && c.movedBy <= c.retired }

// endLoans ends the oldest n.
func (c *conn) endLoans(n int) {
	for range n {
		c.loans.Pop().region.drop()
	}
	if c.returned += uint64(n); c.moved != nil && c.loans.Len() == 0 {
		c.transport.warnIf(c.moved.Close(), "verbs cannot release a copy")
		c.moved, c.movedBy = nil, 0
	}
}
