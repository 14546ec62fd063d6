package peers

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/uptime"
	"github.com/go-ofi/gofabric/internal/wire"
)

var errHandshakeCut = errors.New("the connection ended during its handshake")

// greeting is the sink of a link that has no session yet, while the two ends exchange their hellos.
type greeting struct {
	dir     *Directory
	link    link.Link
	in, out []byte // in is bounded by one poll, since the step after it reads the hello or fails
	down    error
	heard   func(wire.Hello) // nil once it has been called
	failed  func(error)
	timer   *uptime.Timer
	began   time.Time

	node                    list.Node[greeting]
	listed, scheduled, over bool
}

// greet starts l, or closes it.
func (d *Directory) greet(l link.Link) (*greeting, error) {
	g := &greeting{dir: d, link: l, failed: func(error) {}}
	if err := l.Start(g); err != nil {
		l.Close()
		return nil, err
	}
	d.Sessions.Rearm()
	return g, nil
}

// await has heard or failed called, within a time.
func (g *greeting) await(patience time.Duration, heard func(wire.Hello), failed func(error)) {
	g.heard, g.failed, g.began = heard, failed, time.Now()
	g.timer = uptime.Start(patience, func() {
		err := fmt.Errorf("it took the connection, but sent no hello in %v; it may be stopped", patience.Round(time.Millisecond))
		g.dir.Sessions.Locked(func() { g.fail(err) })
	})
}

// took returns how long the peer's hello took to come, which is about a round trip, or 0 if it sends none.
func (g *greeting) took() time.Duration {
	if g.began.IsZero() {
		return 0
	}
	return time.Since(g.began)
}

// say sends a hello. One that is the last word waits for the peer to hang up.
func (g *greeting) say(h wire.Hello) {
	g.out = h.Append(nil)
	g.schedule()
}

func (g *greeting) Deliver(run []byte) bool {
	if g.heard != nil {
		g.in = append(g.in, run...)
		g.schedule()
	}
	return true
}

func (*greeting) Due() int       { return 0 }
func (*greeting) Window() []byte { return nil }
func (*greeting) Placed(int)     {}
func (*greeting) Sent()          {}
func (g *greeting) Writable()    { g.schedule() }

func (g *greeting) Down(cause error) {
	g.down = cause
	g.schedule()
}

func (g *greeting) schedule() {
	if !g.scheduled {
		g.scheduled = true
		g.dir.Sessions.Soon(g.step)
	}
}

func (g *greeting) step() {
	if g.scheduled = false; g.over {
		return
	}
	if len(g.out) > 0 {
		n, _ := g.link.Write(g.out, nil)
		g.out = g.out[n:]
		g.link.Flush()
		g.dir.Sessions.Rearm()
	}
	h, n, err := wire.ParseHello(g.in)
	switch heard := g.heard; {
	case err != nil:
		g.fail(err)
	case n > 0 && heard != nil:
		g.heard, g.in = nil, g.in[n:]
		heard(h)
		if g.in = nil; g.down != nil {
			g.fail(g.down)
		}
	case errors.Is(g.down, io.EOF):
		g.fail(errHandshakeCut)
	case g.down != nil:
		g.fail(g.down)
	}
}

// finish reports whether it is the first to end the greeting.
func (g *greeting) finish() bool {
	if g.over {
		return false
	}
	g.over = true
	g.timer.Stop()
	if g.listed {
		g.dir.greetings.Remove(&g.node)
	}
	return true
}

// handOver ends the greeting, whose link s has taken, and gives s what came after the hello.
func (g *greeting) handOver(s link.Sink) {
	if g.finish(); len(g.in) > 0 {
		s.Deliver(g.in)
	}
	if g.down != nil {
		s.Down(g.down)
	}
}

// sayAndHandOver is for a sink that will not write the answer.
func (g *greeting) sayAndHandOver(answer wire.Hello, s link.Sink) {
	bytes := answer.Append(nil)
	if n, _ := g.link.Write(bytes, nil); n < len(bytes) { // a new link has room
		g.down = errHandshakeCut
	}
	g.link.Flush()
	g.handOver(s)
}

func (g *greeting) close() {
	if g.finish() {
		g.link.Close()
	}
}

func (g *greeting) fail(err error) {
	if !g.over {
		g.close()
		g.failed(err)
	}
}
