package fabnet

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
)

// backlog is how many connections are made ahead of Accept. Further dials wait.
const backlog = 1024

type listener struct {
	fabric *fabric.Fabric
	inner  *fabric.Listener
	addr   net.Addr
	ready  chan *conn // closed when answerAll returns
	stop   context.CancelFunc
	closed atomic.Bool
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
	inner, err := f.Listen(fabric.ListenAttr{})
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &listener{fabric: f, inner: inner, addr: netAddr(inner.Name()), ready: make(chan *conn, backlog), stop: stop}
	go l.answerAll(ctx)
	return l, nil
}

func (l *listener) answerAll(ctx context.Context) {
	defer close(l.ready)
	for ctx.Err() == nil {
		request, err := l.inner.Next(ctx)
		if err != nil {
			return
		}
		if c := l.answer(request); c != nil {
			l.ready <- c // Close drains the channel
		}
	}
}

// answer returns nil if the connection cannot be made, which concerns the dialler alone.
func (l *listener) answer(request *eq.Request) *conn {
	if checkGreeting(request.Data()) == nil {
		if d, err := acquireDomain(l.fabric.Info()); err == nil {
			if ep, err := d.Accept(request, []byte(greeting), endpointAttr()); err == nil {
				return newConn(d, ep)
			}
			d.release()
		}
	}
	_ = request.Reject([]byte(greeting))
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

// Close also closes the connections that nobody has accepted.
func (l *listener) Close() error {
	if l.closed.Swap(true) {
		return l.opError("close", net.ErrClosed)
	}
	l.stop()
	var unaccepted sync.WaitGroup
	for c := range l.ready {
		unaccepted.Go(func() { _ = c.Close() })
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
