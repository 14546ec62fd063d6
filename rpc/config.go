package rpc

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	mostCalls = 8192 // so that their entries fit in a completion queue
	mostBytes = 1 << 30
	// closeGrace is how long an end that closes waits for its peers to hear of that.
	closeGrace = 250 * time.Millisecond
)

// Config says how to reach the network, and sets limits. The zero value takes the provider from the address's
// scheme or from FI_PROVIDER, and otherwise uses tcp.
type Config struct {
	// Provider and Domain are as in [fabric.Hints].
	Provider, Domain string
	// TLS and Logger are as in [fabric.DomainAttr]. The log also gets the stack of a handler that panics.
	TLS    *tls.Config
	Logger *slog.Logger

	// MaxCalls is how many calls one client may have in flight, up to 8192. More wait at the client. A call
	// that gave up counts until its handler returns. Zero means 256. Here and in MaxArgs and MaxReply, the
	// smaller of the two ends' limits holds.
	MaxCalls int
	// MaxArgs and MaxReply are the most bytes in arguments and in a reply, up to 1 GiB. Zero means 4 MiB.
	// Bulk data has no limit.
	MaxArgs, MaxReply int
	// MaxClients is the number of clients beyond which a server rejects dials. Zero means 65,536.
	MaxClients int
	// PeerTimeout is how long the other end's process may be silent before its calls fail. It does not limit
	// a handler. Zero means 10 s.
	PeerTimeout time.Duration
}

type limits struct{ calls, args, reply int }

func (c Config) limits() limits {
	return limits{cmp.Or(c.MaxCalls, 256), cmp.Or(c.MaxArgs, 4<<20), cmp.Or(c.MaxReply, 4<<20)}
}

func (l limits) valid() bool {
	return l.calls > 0 && l.calls <= mostCalls && min(l.args, l.reply) > 0 && max(l.args, l.reply) <= mostBytes
}

func (l limits) within(other limits) limits {
	return limits{min(l.calls, other.calls), min(l.args, other.args), min(l.reply, other.reply)}
}

func (c Config) peerTimeout() time.Duration { return cmp.Or(c.PeerTimeout, 10*time.Second) }

func (c Config) open(ctx context.Context, h fabric.Hints) (*fabric.Endpoint, error) {
	if !c.limits().valid() {
		return nil, fmt.Errorf("%w: MaxCalls must be from 0 to %d, and MaxArgs and MaxReply from 0 to %d", fabric.ErrInvalid, mostCalls, mostBytes)
	}
	h.Provider, h.Domain = c.Provider, c.Domain
	h.Caps = fabric.CapTagged | fabric.CapDirectedRecv | fabric.CapAllocRecv | fabric.CapSendFirst | fabric.CapPeerFailure
	h.DomainAttr = &fabric.DomainAttr{TLS: c.TLS, Logger: c.Logger}
	h.EndpointAttr = &fabric.EndpointAttr{
		PeerTimeout: c.PeerTimeout, MaxPeers: c.MaxClients,
		// Room for each call's transfers and reply, so that only a peer that breaks the limits can fill it.
		TxDepth: (transfersPerCall+2)*c.limits().calls + 16,
		// Only here is it known whether another message follows, and the flag More says so.
		NoGather: true,
	}
	return fabric.Open(ctx, h)
}

// hangUp ends all that is pending on ep. It does not report what was lost, since each call does.
func hangUp(ep *fabric.Endpoint) {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_ = ep.Shutdown(ctx)
}
