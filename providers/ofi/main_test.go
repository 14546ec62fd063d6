//go:build ofi && linux && cgo

package ofi_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
	_ "github.com/go-ofi/gofabric/providers/ofi"
	_ "github.com/go-ofi/gofabric/providers/tcp"
	_ "github.com/go-ofi/gofabric/providers/udp"
)

const loopback = "127.0.0.1:0"

func TestMain(m *testing.M) {
	// By default each endpoint of C's ofi_rxm fills about 100 MB of buffers, and the suite opens hundreds.
	_, _ = os.Setenv("FI_OFI_RXM_BUFFER_SIZE", "2048"), os.Setenv("FI_OFI_RXM_MSG_RX_SIZE", "256")
	testenv.Main(m)
}

// inFreshProcess runs the test again with these settings, since C reads its own only once. It reports whether
// this is that run.
func inFreshProcess(t *testing.T, settings ...string) bool {
	t.Helper()
	const mark = "GOFABRIC_OFI_FRESH"
	if os.Getenv(mark) != "" {
		return true
	}
	self, err := os.Executable()
	must(t, err)
	child := exec.CommandContext(t.Context(), self, "-test.v", "-test.run", "^"+t.Name()+"$")
	child.Env = append(append(os.Environ(), mark+"=1"), settings...)
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func patient(t *testing.T) context.Context { return within(t, time.Minute) }

func openDomain(t *testing.T, h fabric.Hints) *fabric.Domain {
	t.Helper()
	found, err := fabric.GetInfo(t.Context(), h)
	must(t, err)
	f, err := fabric.OpenFabric(found[0])
	must(t, err)
	t.Cleanup(func() { _ = f.Close() }) // some tests lose messages on purpose
	d, err := f.OpenDomain(fabric.DomainAttr{})
	must(t, err)
	return d
}

// end is an endpoint with its one peer.
type end struct {
	*fabric.Endpoint
	t  *testing.T
	to av.Addr
}

func open(t *testing.T, h fabric.Hints, a fabric.EndpointAttr) *end {
	t.Helper()
	ep, err := openDomain(t, h).OpenEndpoint(a)
	must(t, err)
	return &end{Endpoint: ep, t: t}
}

// bare drops a name's scheme, so that any provider takes it.
func bare(name string) string {
	_, rest, _ := strings.Cut(name, "://")
	return rest
}

func (e *end) aimAt(name string) {
	e.t.Helper()
	var err error
	e.to, err = e.AV().Insert(e.t.Context(), name)
	must(e.t, err)
}

// pair connects two providers. On MSG the first dials.
func pair(t *testing.T, kind fabric.EndpointType, first, second string) (a, b *end) {
	t.Helper()
	hints := func(provider string) fabric.Hints {
		return fabric.Hints{Provider: provider, Type: kind, Source: loopback}
	}
	if kind != fabric.MSG {
		a, b = open(t, hints(first), fabric.EndpointAttr{}), open(t, hints(second), fabric.EndpointAttr{})
		a.aimAt(bare(b.Name()))
		b.aimAt(bare(a.Name()))
		return a, b
	}
	ctx, dialling, accepting := patient(t), openDomain(t, hints(first)), openDomain(t, hints(second))
	l, err := accepting.Fabric().Listen(fabric.ListenAttr{})
	must(t, err)
	a, b = &end{t: t}, &end{t: t}
	var answer []byte
	dialled := make(chan error, 1)
	go func() {
		var err error
		a.Endpoint, answer, err = dialling.Dial(ctx, bare(l.Name()), []byte("ask"), fabric.EndpointAttr{})
		dialled <- err
	}()
	request, err := l.Next(ctx)
	must(t, err)
	b.Endpoint, err = accepting.Accept(request, []byte("answer"), fabric.EndpointAttr{})
	must(t, err)
	must(t, <-dialled)
	if string(request.Data()) != "ask" || string(answer) != "answer" {
		t.Fatalf("the private data came as %q and %q", request.Data(), answer)
	}
	return a, b
}

func (e *end) aimed(op fabric.Op) *fabric.Op {
	if op.Kind != fabric.OpRecv && op.Kind != fabric.OpRecvTagged {
		op.Peer = e.to
	}
	return &op
}

func (e *end) post(op fabric.Op) {
	e.t.Helper()
	must(e.t, e.Post(e.aimed(op)))
}

func (e *end) do(op fabric.Op) cq.Entry {
	e.t.Helper()
	entry, err := e.Do(patient(e.t), e.aimed(op))
	must(e.t, err)
	return entry
}

func (e *end) next(q *cq.Queue) cq.Entry {
	e.t.Helper()
	var out [1]cq.Entry
	_, err := q.Wait(patient(e.t), out[:])
	must(e.t, err)
	return out[0]
}

func (e *end) succeeded(q *cq.Queue) cq.Entry {
	e.t.Helper()
	entry := e.next(q)
	must(e.t, entry.Err)
	return entry
}

// tell passes one message.
func tell(from, to *end, text string) {
	from.t.Helper()
	from.post(fabric.Op{Kind: fabric.OpSend, Buf: []byte(text)})
	entry := to.do(fabric.Op{Kind: fabric.OpRecv, Buf: make([]byte, 100)})
	if from.succeeded(from.TxCQ()); string(entry.Buf) != text {
		from.t.Fatalf("got %q, want %q", entry.Buf, text)
	}
}
