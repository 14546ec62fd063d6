package fiinfo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// signsOfLife are words in the refusals that only a healthy target gives, and what each shows it to be.
var signsOfLife = map[string]string{
	"dialled a MSG listener": "a MSG listener, of this build's version of the protocol",
	"this end demands TLS":   "an endpoint or listener that demands TLS, and tells no more without it",
}

// reach is --ping. It connects as an RDM endpoint and sends no operation, so the target's program sees nothing.
func (q *query) reach(ctx context.Context, out io.Writer) error {
	const forEver = 365 * 24 * time.Hour
	timeout := cmp.Or(q.timeout, forEver)
	resolving, cancel := context.WithTimeout(ctx, timeout) // the dial gives up by itself, and then says more
	defer cancel()
	ep, err := q.openProbe(resolving, timeout)
	if err != nil {
		return err
	}
	defer ep.Close() //nolint:errcheck // it has sent nothing
	peer, err := ep.AV().Insert(resolving, q.ping)
	if err != nil {
		return err
	}
	began := time.Now()
	err = ep.Connect(ctx, peer)
	took := time.Since(began).Round(time.Microsecond)
	for words, what := range signsOfLife {
		if errors.Is(err, fabric.ErrRejected) && strings.Contains(err.Error(), words) {
			fmt.Fprintf(out, "%v is alive\n    type: %s\n    path: %s\n    connected in: %v\n", peer, what, ep.Info().Provider, took)
			return nil
		}
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%v is alive\n    type: an RDM endpoint\n", peer)
	for _, p := range settled(resolving, ep) {
		fmt.Fprintf(out, "    protocol: %s\n", p.Protocol)
		for _, path := range p.Paths {
			if path.Err != nil {
				fmt.Fprintf(out, "    not used: %s to %s: %v\n", path.Provider, path.Remote, path.Err)
				continue
			}
			fmt.Fprintf(out, "    path: %s from %s to %s\n    round trip: %v\n", path.Provider, path.Local, path.Remote, path.RTT.Round(time.Microsecond))
		}
	}
	fmt.Fprintf(out, "    connected in: %v\n", took)
	return nil
}

// settled returns the peers, once a provider that has several paths has tried them, or ctx has ended.
func settled(ctx context.Context, ep *fabric.Endpoint) []fabric.PeerStats {
	open := func(p fabric.PathStats) bool {
		return p.Err != nil && strings.Contains(p.Err.Error(), "still being tried")
	}
	for ; ; time.Sleep(5 * time.Millisecond) {
		if peers := ep.Peers(); len(peers) == 0 || !slices.ContainsFunc(peers[0].Paths, open) || ctx.Err() != nil {
			return peers
		}
	}
}

func (q *query) openProbe(ctx context.Context, timeout time.Duration) (*fabric.Endpoint, error) {
	h := q.hints
	h.Type, h.Dest, h.EndpointAttr = fabric.RDM, q.ping, &fabric.EndpointAttr{PeerTimeout: timeout, HandshakeTimeout: timeout}
	found, err := fabric.GetInfo(ctx, h)
	if err != nil {
		return nil, err
	}
	if h.Provider = found[0].Provider; h.Provider != "tcp" || h.Source != "" {
		return fabric.Open(ctx, h)
	}
	// Beside its target it has the same variables, and must not take a port of their range.
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	h.EndpointAttr.Listener = l
	ep, err := fabric.Open(ctx, h)
	if err != nil {
		_ = l.Close()
	}
	return ep, err
}
