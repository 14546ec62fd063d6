package fabnet

import (
	"context"
	"math"
	"net"
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
)

// backlog is how many connections are made ahead of Accept. Four times as many dials wait for that with a descriptor
// each, and the rest are told to try again. It is a variable for tests.
var backlog = 1024

type listener struct {
	fabric *fabric.Fabric
	inner  *fabric.Listener
	addr   net.Addr
	ready  chan *conn // closed when answerAll returns
	stop   context.CancelFunc
	closed atomic.Bool
	ports  sync.Map // of open connections, by localPort
}

// Listen listens at addr, which is "host:port", ":port" or a name such as "shm://cache". Port 0 picks a free
// one. As with TCP, a dial succeeds before Accept is called. Once Listen has returned, ctx has no effect.
func (c Config) Listen(ctx context.Context, addr string) (net.Listener, error) {
	l, err := firstThatOpens(ctx, c, fabric.Hints{Source: addr}, listen)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: netAddr(addr), Err: err}
	}
	return l, nil
}

func listen(info fabric.Info) (*listener, error) {
	f, err := fabric.OpenFabric(info)
	if err != nil {
		return nil, err
	}
	inner, err := f.Listen(fabric.ListenAttr{Backlog: math.MaxInt32})
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &listener{fabric: f, inner: inner, addr: netAddr(inner.Name()), ready: make(chan *conn, backlog), stop: stop}
	waiting := make(chan *eq.Request, 4*backlog)
	go l.queueAll(ctx, waiting)
	go l.answerAll(ctx, waiting)
	return l, nil
}

func (l *listener) queueAll(ctx context.Context, waiting chan<- *eq.Request) {
	defer close(waiting)
	for ctx.Err() == nil {
		request, err := l.inner.Next(ctx)
		if err != nil {
			return
		}
		select {
		case waiting <- request:
		default:
			_ = request.Reject([]byte(tryAgain))
		}
	}
}

// answerAll leaves the requests that wait at the end for the inner listener to reject.
func (l *listener) answerAll(ctx context.Context, waiting <-chan *eq.Request) {
	defer close(l.ready)
	for request := range waiting {
		if ctx.Err() != nil {
			continue
		}
		if c := l.answer(request); c != nil {
			l.ready <- c // Close drains the channel
		}
	}
}

// answer returns nil if the connection cannot be made, which concerns the dialler alone.
func (l *listener) answer(request *eq.Request) *conn {
	if checkGreeting(request.Data()) != nil {
		_ = request.Reject([]byte(greeting))
		return nil
	}
	port := localPort(request.Peer())
	if _, taken := l.ports.Load(port); !taken { // else the dialler's next name gives another
		if d, err := acquireDomain(l.fabric.Info()); err == nil {
			if ep, err := d.Accept(request, []byte(greeting), endpointAttr()); err == nil {
				c := newConn(d, ep, false)
				if port != 0 {
					l.ports.Store(port, nil)
					c.onClose = func() { l.ports.Delete(port) }
				}
				return c
			}
			d.release()
		}
	}
	_ = request.Reject([]byte(tryAgain))
	return nil
}

func (l *listener) Accept() (net.Conn, error) {
	c, ok := <-l.ready
	if !ok {
		return nil, l.opError("accept", net.ErrClosed)
	}
	return c, nil
}

func (l *listener) Addr() net.Addr { return l.addr }

// Close also resets the connections that nobody has accepted.
func (l *listener) Close() error {
	if l.closed.Swap(true) {
		return l.opError("close", net.ErrClosed)
	}
	l.stop()
	var unaccepted sync.WaitGroup
	for c := range l.ready {
		unaccepted.Go(c.reset)
	}
	err := l.fabric.Close()
	unaccepted.Wait()
	if err != nil {
		return l.opError("close", err)
	}
	return nil
}

func (l *listener) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: network, Addr: l.addr, Err: err}
}
