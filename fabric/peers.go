package fabric

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

// PeerStats is a look at one peer of an [Endpoint].
type PeerStats struct {
	Addr av.Addr
	Name string
	// Protocol is ours and its version, or C's. It is "" while the peer is not connected.
	Protocol string
	// TxPending is the number of transmits to it that have not completed, and OldestPending the age of the oldest.
	TxPending     int
	OldestPending time.Duration
	// Unconfirmed is the number that were reported as sent, and that it has yet to acknowledge.
	Unconfirmed int
	// Waiting says what the oldest pending one waits for, or is "".
	Waiting string
	// KeptMessages and KeptBytes are its unexpected messages, which wait here for a receive.
	KeptMessages, KeptBytes int
	// Certificates is the chain that it has shown, with TLS, its own first.
	Certificates []*x509.Certificate
	Paths        []PathStats
}

// PathStats is one way to a peer.
type PathStats struct {
	Provider, Local, Remote string
	// Err says why it is not in use, or is nil.
	Err error
	// BytesSent and BytesReceived count frames with their headers, and not the accesses that bypass a CPU.
	BytesSent, BytesReceived uint64
	// RTT is the kernel's estimate of the round trip, or else the handshake's.
	RTT time.Duration
}

// MarshalJSON gives Addr as its name, and each certificate as its subject, as for expvar.
func (p PeerStats) MarshalJSON() ([]byte, error) {
	type fields PeerStats
	var subjects []string
	for _, c := range p.Certificates {
		subjects = append(subjects, c.Subject.String())
	}
	return json.Marshal(struct {
		fields
		Addr         string
		Certificates []string
	}{fields(p), p.Addr.String(), subjects})
}

// MarshalJSON gives Err as its text, which an error would not have there.
func (p PathStats) MarshalJSON() ([]byte, error) {
	type fields PathStats
	text := ""
	if p.Err != nil {
		text = p.Err.Error()
	}
	return json.Marshal(struct {
		fields
		Err string
	}{fields(p), text})
}

// Peers describes the peers that the endpoint has state for, in order of name. On ofi and udp there are none.
func (e *Endpoint) Peers() []PeerStats {
	inner, ok := orZero(e).inner.(driver.Connector)
	if !ok {
		return nil
	}
	e.loop.Lock()
	found := inner.Peers()
	e.loop.Unlock()
	all := make([]PeerStats, len(found))
	for i, p := range found {
		all[i] = PeerStats{
			Addr: p.Addr, Name: p.Name, Protocol: p.Protocol, TxPending: p.TxPending, OldestPending: p.OldestPending,
			Waiting: p.Waiting, KeptMessages: p.KeptMessages, KeptBytes: p.KeptBytes, Certificates: p.Certificates,
			Unconfirmed: p.Unconfirmed,
		}
		for _, path := range p.Paths {
			all[i].Paths = append(all[i].Paths, PathStats(path))
		}
	}
	slices.SortFunc(all, func(a, b PeerStats) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Connect dials a peer now, unless it is connected, and returns when it is. Where a send would try again until
// PeerTimeout, a refusal is [ErrUnreachable] at once. A connection that this host knows to be broken does not count.
// On ofi and udp it is [ErrUnsupported].
func (e *Endpoint) Connect(ctx context.Context, peer av.Addr) error {
	if err := e.usable(ctx); err != nil {
		return err
	}
	return e.withPeer("connect", peer, func(inner driver.Connector, r *addr.Record) error {
		if err := ctx.Err(); err != nil {
			return fault.Canceled(err)
		}
		call := new(driver.Call)
		if err := inner.Connect(r, call); err != nil {
			return err
		}
		e.await(ctx, call)
		return call.Entry.Err
	})
}

// Disconnect ends the connection to a peer at once. Its pending transmits and directed receives fail with
// [ErrUnreachable], and what was reported as sent may not arrive. Its unexpected messages stay. Either end may dial
// again, and a region that the peer has mapped stays open to it until [Region.Close].
func (e *Endpoint) Disconnect(peer av.Addr) error {
	if e == nil || e.inner == nil {
		return errNotOpened("endpoint")
	}
	return e.withPeer("disconnect", peer, func(inner driver.Connector, r *addr.Record) error {
		inner.Disconnect(r)
		return nil
	})
}

func (e *Endpoint) withPeer(op string, peer av.Addr, do func(driver.Connector, *addr.Record) error) error {
	e.loop.Lock()
	defer e.loop.Unlock()
	inner, ok := e.inner.(driver.Connector)
	r, err := e.record(peer, true)
	switch {
	case e.shutDown:
		err = fault.Closed("endpoint")
	case !ok:
		err = fault.New(ErrUnsupported, "this provider shows no connections")
	case err == nil:
		err = do(inner, r)
	}
	return fault.Wrap(e.info.Provider, op, e.nameOf(peer), err)
}
