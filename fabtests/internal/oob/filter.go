package oob

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// maxPending is how many connections may have yet to show what they are. One more evicts the oldest.
	maxPending = 512
	// maxOpening is the most that is read of a connection before it has.
	maxOpening  = 4096
	acceptPause = 10 * time.Millisecond
)

// Protocol is how a client's connection opens.
type Protocol struct {
	// Greeting, if not nil, returns what the server says first. It is called for one connection at a time.
	Greeting func(conn net.Conn) []byte
	// IsClient reads the start of a connection from opening. It is called for many at once.
	IsClient func(conn net.Conn, opening io.Reader) bool
}

// Filter accepts connections, and passes on only those of clients. Port checks, scanners and connections
// that stay silent neither reach the server nor hold up a client.
type Filter struct {
	listener net.Listener
	protocol Protocol
	clients  chan net.Conn
	closed   chan struct{}
	closing  sync.Once
	running  sync.WaitGroup

	mu      sync.Mutex
	pending []net.Conn // oldest first
	held    bool
}

// NewFilter takes l over.
func NewFilter(l net.Listener, p Protocol) *Filter {
	f := &Filter{listener: l, protocol: p, clients: make(chan net.Conn), closed: make(chan struct{})}
	f.running.Go(f.accept)
	return f
}

// Next waits for a client, whose connection can be read from its first byte.
func (f *Filter) Next(ctx context.Context) (net.Conn, error) {
	select {
	case conn := <-f.clients:
		return conn, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Hold keeps the silent connections open until Close, for a client that is among them and has nothing to say.
func (f *Filter) Hold() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held = true
}

// Close closes the listener, and every connection that Next has not returned.
func (f *Filter) Close() {
	f.closing.Do(func() {
		close(f.closed)
		_ = f.listener.Close()
		f.mu.Lock()
		f.evict(0)
		f.mu.Unlock()
		f.running.Wait()
	})
}

func (f *Filter) accept() {
	for more := true; more; {
		conn, err := f.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, most likely
			f.mu.Lock()
			if !f.held {
				f.evict(len(f.pending) / 2)
			}
			f.mu.Unlock()
			time.Sleep(acceptPause)
			continue
		}
		more = f.add(conn)
		if f.protocol.Greeting != nil {
			_, _ = conn.Write(f.protocol.Greeting(conn)) // it fits the socket's buffer, and the read sees any failure
		}
		f.running.Go(func() { f.examine(conn) })
	}
}

// add reports whether to go on accepting.
func (f *Filter) add(conn net.Conn) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = append(f.pending, conn)
	select {
	case <-f.closed:
		f.evict(0)
		return false
	default:
	}
	if !f.held {
		f.evict(maxPending)
	}
	return !f.held
}

// evict closes all but the newest of the pending connections. It needs the lock.
func (f *Filter) evict(keep int) {
	for ; len(f.pending) > keep; f.pending = f.pending[1:] {
		_ = f.pending[0].Close()
	}
}

// remove reports whether conn was still pending.
func (f *Filter) remove(conn net.Conn) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.Index(f.pending, conn)
	if i >= 0 {
		f.pending = slices.Delete(f.pending, i, i+1)
	}
	return i >= 0
}

func (f *Filter) examine(conn net.Conn) {
	var opening bytes.Buffer
	isClient := f.protocol.IsClient(conn, io.TeeReader(io.LimitReader(conn, maxOpening), &opening))
	if f.remove(conn) && isClient {
		select {
		case f.clients <- rewound{conn, io.MultiReader(&opening, conn)}:
			return
		case <-f.closed:
		}
	}
	_ = conn.Close()
}

// rewound is a connection with what has been read of it put back.
type rewound struct {
	net.Conn
	reader io.Reader
}

func (r rewound) Read(b []byte) (int, error) { return r.reader.Read(b) }
