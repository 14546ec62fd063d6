package stress

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// An agent is this test binary in another process. It has an endpoint that echoes requests, obeys the
// orders on its standard input, and exits when that ends.

const agentVariable = "GOFABRIC_STRESS_AGENT"

type role struct {
	Hints       fabric.Hints
	PeerTimeout time.Duration
}

type verb int

const (
	exchange verb = iota // Count echoes with Peer; for ever if it is 0. It reports once they flow, and at the end.
	feed                 // deliver messages with the tag Count to Peer, and report each, until it is killed
	crowd                // open Count endpoints, each of which has an echo from Peer
	starve               // leave only Count descriptors free
	relieve              // undo that
	inspect              // report Stats
	leave                // inject a message to Peer and close. It reports once it is closing, and at the end.
)

type order struct {
	Verb  verb
	Peer  string
	Count int
}

type report struct {
	Name        string
	Count       int
	Stats       fabric.Stats
	Err         string
	Unreachable bool
}

const (
	requestTag = 1 << 63
	largest    = 300_000
)

var noise = func() []byte {
	b := make([]byte, 2*largest)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// message returns the nth of a stream, which no other stream has in that place.
func message(stream uint64, n int) []byte {
	sizes := [...]int{16, 9000, 200, largest, 16, 40_000, 1}
	return noise[(stream+uint64(n))%largest:][:sizes[n%len(sizes)]]
}

// echo sends each request back, with its data as the tag.
func echo(ep *fabric.Endpoint) {
	for {
		e, err := ep.Do(context.Background(), &fabric.Op{Kind: fabric.OpRecvTagged, Tag: requestTag, MaxAlloc: largest})
		if err != nil {
			return
		}
		answer := fabric.Op{Kind: fabric.OpSendTagged, Flags: fabric.NoCompletion, Peer: e.Source, Tag: e.Data, Buf: e.Buf}
		if errors.Is(ep.Post(&answer), fabric.ErrUnreachable) { // it tells of answers to an earlier session
			_ = ep.Post(&answer) // the peer may be dead by now, and if it is not it misses the answer
		}
	}
}

// echoes keeps several requests on their way, and checks the answers. It returns how many came.
func echoes(ctx context.Context, ep *fabric.Endpoint, name string, count int, flowing func()) (int, error) {
	const window = 8
	peer, err := ep.AV().Insert(ctx, name)
	if err != nil {
		return 0, err
	}
	stream, sent, got := rand.Uint64N(requestTag), 0, 0
	for ; got < count || count == 0; got++ {
		for ; sent < got+window && (sent < count || count == 0); sent++ {
			request := fabric.Op{Kind: fabric.OpSendTagged, Flags: fabric.RemoteData, Peer: peer, Tag: requestTag, Data: stream, Buf: message(stream, sent)}
			if _, err := ep.Do(ctx, &request); err != nil {
				return got, err
			}
		}
		e, err := ep.Do(ctx, &fabric.Op{Kind: fabric.OpRecvTagged, Peer: peer, Tag: stream, MaxAlloc: largest})
		if err != nil {
			return got, err
		}
		if !bytes.Equal(e.Buf, message(stream, got)) {
			return got, fmt.Errorf("echo %d is not what was sent", got)
		}
		if got == 0 {
			flowing()
		}
	}
	return got, nil
}

type agent struct {
	ep      *fabric.Endpoint
	reports *json.Encoder
	hoard   []*os.File
}

func runAgent(text string) error {
	var r role
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return err
	}
	if _, err := fabric.GetInfo(context.Background(), r.Hints); err != nil { // a second look must not warn again
		return err
	}
	d, err := newDomain(r.Hints, fabric.DomainAttr{})
	if err != nil {
		return err
	}
	a := &agent{reports: json.NewEncoder(os.Stdout)}
	if a.ep, err = d.OpenEndpoint(fabric.EndpointAttr{PeerTimeout: r.PeerTimeout}); err != nil {
		return err
	}
	go echo(a.ep)
	a.report(0, nil)

	orders := make(chan order)
	go func() {
		for o := range orders {
			a.report(a.obey(o))
		}
	}()
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var o order
		if err := input.Decode(&o); err != nil {
			return err
		}
		orders <- o
	}
	return nil
}

func (a *agent) report(count int, err error) {
	r := report{Name: a.ep.Name(), Count: count, Stats: a.ep.Stats(), Unreachable: errors.Is(err, fabric.ErrUnreachable)}
	if err != nil {
		r.Err = err.Error()
	}
	_ = a.reports.Encode(r) // if the test has gone, so has the input
}

func (a *agent) obey(o order) (count int, err error) {
	ctx := context.Background()
	switch o.Verb {
	case exchange:
		return echoes(ctx, a.ep, o.Peer, o.Count, func() { a.report(flowing, nil) })
	case feed:
		return a.feed(ctx, o.Peer, uint64(o.Count))
	case crowd:
		return o.Count, a.crowd(ctx, o.Peer, o.Count)
	case starve:
		a.hoard, err = hoardDescriptors(o.Count)
	case relieve:
		for _, f := range a.hoard {
			err = errors.Join(err, f.Close())
		}
	case leave:
		err = a.leave(ctx, o.Peer)
	case inspect:
	}
	return 0, err
}

// flowing is the Count of the report that an exchange has had its first echo.
const flowing = -1

func (a *agent) feed(ctx context.Context, name string, stream uint64) (n int, err error) {
	peer, err := a.ep.AV().Insert(ctx, name)
	for ; err == nil; n++ {
		op := fabric.Op{Kind: fabric.OpSendTagged, Peer: peer, Tag: stream, Buf: message(stream, n)}
		if n%3 == 2 { // which vouches for those before it too
			op.Flags = fabric.Delivery
		}
		if _, err = a.ep.Do(ctx, &op); err == nil && op.Flags != 0 {
			a.report(n+1, nil)
		}
	}
	return n, err
}

func (a *agent) leave(ctx context.Context, name string) error {
	peer, err := a.ep.AV().Insert(ctx, name)
	if err == nil {
		err = a.ep.TryInject(nil, peer)
	}
	if err != nil {
		return err
	}
	closed := make(chan error)
	go func() { closed <- a.ep.Close() }()
	_, _ = a.ep.Do(ctx, &fabric.Op{Kind: fabric.OpRecv}) // which Close ends
	a.report(flowing, nil)
	return <-closed
}

func (a *agent) crowd(ctx context.Context, name string, count int) error {
	var group errgroup.Group
	group.SetLimit(64)
	shared, err := a.ep.Domain().OpenAV(av.Attr{})
	if err != nil {
		return err
	}
	for range count {
		group.Go(func() error {
			ep, err := a.ep.Domain().OpenEndpoint(fabric.EndpointAttr{AV: shared, PeerTimeout: patience})
			if err == nil {
				_, err = echoes(ctx, ep, name, 2, func() {})
			}
			return err
		})
	}
	return group.Wait()
}
