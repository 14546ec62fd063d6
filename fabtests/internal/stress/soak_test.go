package stress

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
)

// ledger is a server that checks and answers every message, and counts them by their sender's stream.
type ledger struct {
	ep      *fabric.Endpoint
	running sync.WaitGroup

	mu                   sync.Mutex
	received             []int
	answers, completions int
}

func (l *ledger) serve(t *testing.T) {
	for {
		e, err := l.ep.Do(context.Background(), &fabric.Op{Kind: fabric.OpRecvTagged, Ignore: ^uint64(0), MaxAlloc: largest})
		if err != nil {
			if !errors.Is(err, fabric.ErrClosed) {
				t.Errorf("a receive from any failed: %v", err)
			}
			return
		}
		l.mu.Lock()
		if !bytes.Equal(e.Buf, message(e.Tag, l.received[e.Tag])) {
			t.Errorf("message %d of stream %d is not what was sent", l.received[e.Tag], e.Tag)
		}
		l.received[e.Tag]++
		// Nobody receives these, so that a peer dies with traffic in every state.
		if l.ep.PostSend(e.Buf, e.Source, l) == nil {
			l.answers++
		}
		l.mu.Unlock()
	}
}

func (l *ledger) reap() {
	var entries [16]cq.Entry
	for {
		n, err := l.ep.TxCQ().Wait(context.Background(), entries[:])
		if err != nil {
			return
		}
		l.mu.Lock()
		l.completions += n
		l.mu.Unlock()
	}
}

// balanced reports whether the server holds nothing of any peer, and has had each acknowledged message.
func (l *ledger) balanced(acknowledged []int) bool {
	for more := true; more; {
		_, more = l.ep.EQ().Poll()
	}
	s := l.ep.Stats()
	l.mu.Lock()
	defer l.mu.Unlock()
	for stream, n := range acknowledged {
		if l.received[stream] < n {
			return false
		}
	}
	return s.Peers+s.TxPending+s.KeptMessages == 0 && l.answers == l.completions
}

func descriptors() int {
	entries, _ := os.ReadDir("/proc/self/fd") // none where there is no /proc
	return len(entries)
}

func TestSoak(t *testing.T) {
	const together, slack = 4, 256 << 10
	kills := 24
	if testenv.Long() {
		kills = 1000
	}
	onEachProvider(t, func(t *testing.T, provider string) {
		l := &ledger{received: make([]int, kills)}
		t.Cleanup(l.running.Wait)
		// Short queues keep the free lists, which grow to the busiest moment, below the slack.
		l.ep = open(t, provider, fabric.EndpointAttr{TxDepth: 32, PeerEnvelopes: 32})
		l.running.Go(func() { l.serve(t) })
		l.running.Go(l.reap)

		acknowledged, total := make([]int, kills), 0
		var memory, files int
		for first := 0; first < kills; first += together {
			var victims [together]*process
			for i := range victims {
				victims[i] = launch(t, nil, local(provider))
			}
			for i, p := range victims {
				p.Send(order{feed, l.ep.Name(), first + i})
			}
			for i, p := range victims {
				var reports []report
				for range rand.N(12) { // with none, it may die in its handshake
					reports = append(reports, p.next())
				}
				for _, r := range append(reports, p.kill()...) {
					if acknowledged[first+i] = r.Count; r.Err != "" {
						t.Errorf("a peer failed by itself: %s", r.Err)
					}
				}
				total += acknowledged[first+i]
			}
			eventually(t, "all is accounted for, and the dead are forgotten", func() bool { return l.balanced(acknowledged) })
			if first <= kills/5 {
				memory, files = memoryInUse(), descriptors()
			}
		}
		grown := memoryInUse() - memory
		t.Logf("%d kills, %d acknowledged messages; memory grew by %d bytes after the first fifth", kills, total, grown)
		if grown > slack {
			t.Errorf("memory grew by %d bytes", grown)
		}
		eventually(t, "the descriptors are closed", func() bool { return descriptors() <= files+1 }) // a timer's, made on first use
	})
}
