// Package acceptor takes a listener's connections, and limits how many are in their handshake at once.
package acceptor

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/list"
)

const (
	// grace is how long a dialler is safe from being dropped to make room for another.
	grace = 250 * time.Millisecond
	// failurePause is the wait after accept has failed, as it does while descriptors are short.
	failurePause = 20 * time.Millisecond
)

// Handler reads a connection's handshake, in a goroutine of its own, and owns the connection. When the dialler has
// had its say it calls heard, once, which reports whether the connection was not closed under it first.
type Handler func(conn net.Conn, heard func() bool)

// Acceptor is a listener's accept loop. It is a driver.Listener.
type Acceptor struct {
	socket  net.Listener
	name    string
	limit   int
	running sync.WaitGroup
	closed  chan struct{}
	freed   chan struct{} // a handshake has ended

	mu     sync.Mutex
	silent list.List[dial] // oldest first
}

// dial is a connection whose handshake has yet to be heard.
type dial struct {
	node    list.Node[dial]
	conn    net.Conn
	arrived time.Time
	listed  bool
}

// Start takes over socket, which peers know by that name.
func Start(socket net.Listener, name string, maxHandshakes int, logger *slog.Logger, handle Handler) *Acceptor {
	a := &Acceptor{socket: socket, name: name, limit: maxHandshakes, closed: make(chan struct{}), freed: make(chan struct{}, 1)}
	a.running.Go(func() { a.accept(logger, handle) })
	return a
}

// Name returns what Start was given.
func (a *Acceptor) Name() string { return a.name }

// Close closes the socket, hangs up on the dials that have not been heard, and waits for the handlers.
func (a *Acceptor) Close() error {
	close(a.closed)
	err := a.socket.Close()
	for dropped := true; dropped; {
		dropped = a.dropOldest(0) == 0
	}
	a.running.Wait()
	if errors.Is(err, net.ErrClosed) { // by the user, who had given it away
		return nil
	}
	return err
}

func (a *Acceptor) accept(logger *slog.Logger, handle Handler) {
	for failing := false; ; {
		conn, err := a.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			if !failing {
				logger.Error("cannot accept connections for now", "name", a.name, "cause", fault.Remedy(err))
			}
			if failing = true; !a.pause(failurePause) {
				return
			}
			continue
		}
		failing = false
		// Room is made at the cost of a dial that has stayed silent, so that strays cannot lock peers out.
		d := &dial{conn: conn}
		for !a.enlist(d) {
			if !a.pause(max(0, a.dropOldest(grace))) {
				_ = conn.Close()
				return
			}
		}
		a.running.Go(func() { handle(conn, func() bool { return a.dismiss(d) }) })
	}
}

// pause waits, or less if a handshake ends. It reports whether the listener is still open.
func (a *Acceptor) pause(d time.Duration) bool {
	select {
	case <-a.closed:
		return false
	case <-a.freed:
	case <-time.After(d):
	}
	return true
}

func (a *Acceptor) enlist(d *dial) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case <-a.closed:
	default:
		if d.listed = a.silent.Len() < a.limit; d.listed {
			d.arrived = time.Now()
			a.silent.Push(&d.node, d)
		}
	}
	return d.listed
}

// dropOldest hangs up on the oldest silent dial if it is of that age, and returns 0. Otherwise it returns how long
// that will take, or a negative time if there is none.
func (a *Acceptor) dropOldest(age time.Duration) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	d := a.silent.First()
	if d == nil {
		return -1
	}
	if early := age - time.Since(d.arrived); early > 0 {
		return early
	}
	a.silent.Pop().listed = false
	_ = d.conn.Close()
	return 0
}

func (a *Acceptor) dismiss(d *dial) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !d.listed {
		return false
	}
	a.silent.Remove(&d.node)
	select {
	case a.freed <- struct{}{}:
	default:
	}
	return true
}
