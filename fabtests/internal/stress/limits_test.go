package stress

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/child"
)

// atOnce runs f in so many goroutines, and returns their errors.
func atOnce(count int, f func(i int) error) []error {
	errs := make([]error, count)
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { errs[i] = f(i) })
	}
	group.Wait()
	return errs
}

func openMany(t *testing.T, provider string, count int) []*fabric.Endpoint {
	d := openDomain(t, provider, fabric.RDM, fabric.DomainAttr{})
	all := make([]*fabric.Endpoint, count)
	for i := range all {
		all[i] = openIn(t, d, fabric.EndpointAttr{})
	}
	return all
}

func TestMaxPeersHoldsInARush(t *testing.T) {
	const limit = 5
	onEachProvider(t, func(t *testing.T, provider string) {
		ctx, server, clients := bounded(t), open(t, provider, fabric.EndpointAttr{MaxPeers: limit}), openMany(t, provider, 60)
		var admitted, refused []*fabric.Endpoint
		for i, err := range atOnce(len(clients), func(i int) error { return deliver(ctx, clients[i], server.Name(), nil) }) {
			if err == nil {
				admitted = append(admitted, clients[i])
			} else {
				refused = append(refused, clients[i])
				wantError(t, err, fabric.ErrRejected, "MaxPeers")
			}
		}
		if len(admitted) != limit {
			t.Fatalf("%d peers got in, and MaxPeers is %d", len(admitted), limit)
		}
		for range admitted {
			_, err := server.Recv(ctx, nil, av.Any)
			ok(t, err)
		}
		ok(t, admitted[0].Close())
		eventually(t, "the place is free", func() bool { return server.Stats().Peers < limit })
		ok(t, deliver(ctx, refused[0], server.Name(), nil))
	})
}

func TestBacklogHoldsInARush(t *testing.T) {
	const limit, dials = 4, 30
	onEachProvider(t, func(t *testing.T, provider string) {
		ctx, d := bounded(t), openDomain(t, provider, fabric.MSG, fabric.DomainAttr{})
		l, err := d.Fabric().Listen(fabric.ListenAttr{Backlog: limit})
		ok(t, err)
		results := make(chan error, dials)
		for range dials {
			go func() {
				_, _, err := d.Dial(ctx, l.Name(), nil, fabric.EndpointAttr{})
				results <- err
			}()
		}
		for range dials - limit {
			wantError(t, <-results, fabric.ErrRejected, "Backlog")
		}
		for range limit {
			r, err := l.Next(ctx)
			ok(t, err)
			_, err = d.Accept(r, nil, fabric.EndpointAttr{})
			ok(t, errors.Join(err, <-results))
		}
	})
}

func TestPrivateDataAtItsLimit(t *testing.T) {
	onEachProvider(t, func(t *testing.T, provider string) {
		ctx, d := bounded(t), openDomain(t, provider, fabric.MSG, fabric.DomainAttr{})
		most, tooMuch := noise[:d.Fabric().Info().MaxPrivateData], noise[:d.Fabric().Info().MaxPrivateData+1]
		l, err := d.Fabric().Listen(fabric.ListenAttr{})
		ok(t, err)
		_, _, err = d.Dial(ctx, l.Name(), tooMuch, fabric.EndpointAttr{})
		wantError(t, err, fabric.ErrInvalid, "MaxPrivateData")

		ok(t, errors.Join(atOnce(2, func(i int) error {
			if i == 0 {
				_, answer, err := d.Dial(ctx, l.Name(), most, fabric.EndpointAttr{})
				if !bytes.Equal(answer, most) {
					t.Errorf("the dialler got %x", answer)
				}
				return err
			}
			r, err := l.Next(ctx)
			if err != nil {
				return err
			}
			wantError(t, r.Reject(tooMuch), fabric.ErrInvalid, "MaxPrivateData")
			_, err = d.Accept(r, tooMuch, fabric.EndpointAttr{})
			wantError(t, err, fabric.ErrInvalid, "MaxPrivateData")
			_, err = d.Accept(r, r.Data(), fabric.EndpointAttr{})
			return err
		})...))
	})
}

func TestMaxKeptBytesBoundsTheHeap(t *testing.T) {
	const limit, floor, peers, each, size = 2 << 20, 32 << 10, 16, 60, 50_000
	onEachProvider(t, func(t *testing.T, provider string) {
		ctx, server, clients := bounded(t), open(t, provider, fabric.EndpointAttr{MaxKeptBytes: limit}), openMany(t, provider, peers)
		before := memoryInUse()
		for _, c := range clients {
			to := insert(t, c, server.Name())
			for i := range each {
				ok(t, c.PostSend(noise[i:][:size], to, nil))
			}
		}
		eventually(t, "all messages have arrived, eager or as a request to send", func() bool { return server.Stats().KeptMessages == peers*each })
		// The heap also has the senders' state, and the slack of pooled buffers.
		if held, grown := server.Stats().KeptBytes, memoryInUse()-before; held > limit+peers*floor || held < limit/4 || grown > 3*limit {
			t.Errorf("with a cap of %d bytes, unexpected messages hold %d and the heap has grown by %d", limit, held, grown)
		}
		next, buf := map[av.Addr]int{}, make([]byte, size)
		for range peers * each {
			e, err := server.Recv(ctx, buf, av.Any)
			if err != nil || !bytes.Equal(e.Buf, noise[next[e.Source]:][:size]) {
				t.Fatalf("message %d from %v is wrong: %v", next[e.Source], e.Source, err)
			}
			next[e.Source]++
		}
	})
}

// stray connects to one of the test's own tcp listeners, and writes.
func stray(t *testing.T, name string, text []byte) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(name, "tcp://"))
	ok(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ok(t, conn.SetDeadline(time.Now().Add(patience)))
	_, _ = conn.Write(text) // it may be hung up on at once
	return conn
}

func wantHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection was left open")
	}
}

func TestSilentStraysCannotLockPeersOut(t *testing.T) {
	t.Parallel()
	const limit = 8
	server := open(t, "tcp", fabric.EndpointAttr{MaxHandshakes: limit, PeerTimeout: 2 * patience})
	var strays []net.Conn
	for range 3 * limit {
		strays = append(strays, stray(t, server.Name(), nil))
	}
	ok(t, deliver(bounded(t), open(t, "tcp", fabric.EndpointAttr{}), server.Name(), nil))
	for _, conn := range strays[:2*limit] {
		wantHangUp(t, conn)
	}
}

func TestASlowStrayIsDropped(t *testing.T) {
	t.Parallel()
	wantHangUp(t, stray(t, open(t, "tcp", fabric.EndpointAttr{PeerTimeout: 100 * time.Millisecond}).Name(), []byte{3}))
}

// firstWords returns the request with which a real endpoint opens a connection.
func firstWords(t *testing.T) []byte {
	l, err := net.Listen("tcp", loopback)
	ok(t, err)
	client := open(t, "tcp", fabric.EndpointAttr{})
	ok(t, client.PostSend(nil, insert(t, client, l.Addr().String()), l))
	conn, err := l.Accept()
	ok(t, err)
	request := make([]byte, 1024)
	n, err := conn.Read(request)
	client.Cancel(l)
	ok(t, errors.Join(err, conn.Close(), l.Close(), client.Close()))
	return request[:n]
}

// hostile would clear a terminal, and forge a line of a log.
const hostile = "\x1b[2J\nok"

// rawLog writes attributes as they are, as a careless handler would.
type rawLog struct {
	slog.Handler
	*child.Stream
}

func newRawLog() rawLog {
	var text child.Stream
	return rawLog{Stream: &text, Handler: slog.NewTextHandler(io.Discard, &slog.HandlerOptions{
		Level: slog.LevelDebug,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			_, _ = io.WriteString(&text, a.String()+" ")
			return a
		},
	})}
}

func wantText(t *testing.T, what, text string) {
	t.Helper()
	if strings.ContainsAny(text, "\x1b\n") {
		t.Errorf("%s has a peer's control characters: %q", what, text)
	}
}

func TestStraysLeaveNoTrace(t *testing.T) {
	log := newRawLog()
	server := openIn(t, openDomain(t, "tcp", fabric.RDM, fabric.DomainAttr{Logger: slog.New(log)}), fabric.EndpointAttr{})
	request := firstWords(t)
	texts := [][]byte{[]byte("GET /" + hostile + " HTTP/1.1\r\n\r\n"), noise, make([]byte, 4096), append(bytes.Clone(request), noise[:999]...)}
	for i := range request {
		spoilt := bytes.Clone(request)
		copy(spoilt[i:], hostile)
		texts = append(texts, request[:i], spoilt)
	}
	for _, text := range texts {
		conn := stray(t, server.Name(), text)
		_ = conn.(*net.TCPConn).CloseWrite() // it may have been reset
		wantHangUp(t, conn)
	}
	eventually(t, "the strays are forgotten", func() bool { return server.Stats().Peers == 0 })
	if n, _ := server.RxCQ().Poll(make([]cq.Entry, 1)); n+server.Stats().KeptMessages > 0 {
		t.Error("a stray's bytes became a message")
	}
	ok(t, deliver(bounded(t), open(t, "tcp", fabric.EndpointAttr{}), server.Name(), nil))

	if !strings.Contains(log.String(), "dropped in its handshake") {
		t.Errorf("the log does not tell of them: %s", log)
	}
	wantText(t, "the log", log.String())
	for e, more := server.EQ().Poll(); more; e, more = server.EQ().Poll() {
		wantText(t, "an event", e.Peer+e.Err.Error())
	}
}

func TestARefusalsReasonStaysText(t *testing.T) {
	// A real refusal, whose reason is then overwritten.
	l, err := openDomain(t, "tcp", fabric.MSG, fabric.DomainAttr{}).Fabric().Listen(fabric.ListenAttr{})
	ok(t, err)
	refusal, err := io.ReadAll(stray(t, l.Name(), firstWords(t)))
	ok(t, err)
	copy(refusal[len(refusal)-len(hostile):], hostile)

	mock, err := net.Listen("tcp", loopback)
	ok(t, err)
	log := newRawLog()
	client := openIn(t, openDomain(t, "tcp", fabric.RDM, fabric.DomainAttr{Logger: slog.New(log)}), fabric.EndpointAttr{})
	verdict := make(chan error, 1)
	go func() { verdict <- deliver(bounded(t), client, mock.Addr().String(), nil) }()
	conn, err := mock.Accept()
	ok(t, err)
	_, err = conn.Write(refusal)
	refused := <-verdict
	ok(t, errors.Join(err, conn.Close(), mock.Close()))

	wantError(t, refused, fabric.ErrRejected, `\x1b[2J\nok`)
	wantText(t, "the error", refused.Error())
	wantText(t, "the log", log.String())
}
