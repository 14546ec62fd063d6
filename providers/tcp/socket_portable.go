package tcp

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/internal/bufpool"
)

const (
	// A relay reads into a small buffer of its own, and into a large one only while that keeps filling.
	idleReadSize = 512
	busyReadSize = 128 << 10
	// busyLease is how long it may wait with the large one.
	busyLease = 100 * time.Millisecond
	// relayBacklog is how much output a relay takes while its last write is under way.
	relayBacklog = maxChunk + batchSize
)

// relays is a transport's portable sockets.
type relays struct {
	wake    func()
	running sync.WaitGroup

	waiting atomic.Bool // ready is not empty
	mu      sync.Mutex
	ready   []*relay
	spare   []*relay
}

func (rs *relays) pending() bool { return rs.waiting.Load() }

func (rs *relays) add(r *relay) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if !r.listed {
		r.listed, rs.ready = true, append(rs.ready, r)
		rs.waiting.Store(true)
	}
}

func (rs *relays) poll() {
	rs.mu.Lock()
	ready := rs.ready
	rs.ready = rs.spare[:0]
	for _, r := range ready {
		r.listed = false
	}
	rs.waiting.Store(false)
	rs.mu.Unlock()

	for _, r := range ready {
		r.serve()
	}
	clear(ready)
	rs.spare = ready
}

func (rs *relays) adopt(conn net.Conn) socket {
	r := &relay{relays: rs, conn: conn, reading: true}
	r.consumed.L, r.filled.L = &r.mu, &r.mu
	return r
}

// relay implements socket over any net.Conn, with a goroutine for each direction. They touch only buffers of
// its own, so closing it need not wait for them.
type relay struct {
	relays  *relays
	conn    net.Conn
	stream  *stream
	reading bool // under the domain's lock
	listed  bool // under relays.mu

	mu       sync.Mutex
	closed   bool
	input    []byte
	readErr  error
	consumed sync.Cond
	output   *bufpool.Buffer // for the next write
	writing  int             // the length of the write that is under way
	hangUp   bool            // follows the output
	awaited  bool            // the stream wants to hear when it ends
	wrote    bool            // it has, and the stream is to be told
	writeErr error
	filled   sync.Cond
}

func (r *relay) start(s *stream) error {
	r.stream = s
	r.relays.running.Go(r.readLoop)
	r.relays.running.Go(r.writeLoop)
	return nil
}

func (r *relay) signal() {
	r.relays.add(r)
	r.relays.wake()
}

// serve runs in the transport's Poll.
func (r *relay) serve() {
	if r.stream.closed {
		return
	}
	r.mu.Lock()
	wrote := r.wrote
	r.wrote = false
	r.mu.Unlock()
	if wrote {
		r.stream.writable()
	}
	if r.reading {
		r.stream.readable()
		r.addIfUnread()
	}
}

func (r *relay) addIfUnread() {
	r.mu.Lock()
	unread := len(r.input) > 0 || r.readErr != nil
	r.mu.Unlock()
	if unread && r.reading {
		r.relays.add(r)
	}
}

func (r *relay) want(read, write bool) {
	r.reading = read
	r.addIfUnread()
	r.mu.Lock()
	defer r.mu.Unlock()
	if write && r.writeErr != nil {
		r.wrote = true
		r.relays.add(r)
	}
}

func (r *relay) readLoop() {
	small := make([]byte, idleReadSize)
	var large *bufpool.Buffer
	for open := true; open; {
		buf := small
		if large != nil {
			buf = large.Bytes
		}
		n, err := r.conn.Read(buf)
		expired := large != nil && errors.Is(err, os.ErrDeadlineExceeded)
		if expired {
			err = nil
		} else if isHangUp(err) {
			err = io.EOF
		}
		open = r.handOver(buf[:n], err)
		if large != nil && (expired || n < idleReadSize) {
			large.Release()
			large = nil
			_ = r.conn.SetReadDeadline(time.Time{})
		} else if large == nil && n == idleReadSize {
			large = bufpool.Get(busyReadSize)
			_ = r.conn.SetReadDeadline(time.Now().Add(busyLease))
		}
	}
}

// handOver waits until the stream has taken input, and reports whether to read on.
func (r *relay) handOver(input []byte, err error) bool {
	r.mu.Lock()
	r.input, r.readErr = input, err
	r.mu.Unlock()
	r.signal()
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.input) > 0 && !r.closed {
		r.consumed.Wait()
	}
	return err == nil && !r.closed
}

func (r *relay) recv(first, second []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.input) == 0 {
		return 0, r.readErr
	}
	n := copy(first, r.input)
	n += copy(second, r.input[n:])
	if r.input = r.input[n:]; len(r.input) == 0 {
		r.consumed.Signal()
	}
	return n, nil
}

func (r *relay) send(first, second []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writeErr != nil {
		return 0, r.writeErr
	}
	var old []byte
	if r.output != nil {
		old = r.output.Bytes
	}
	size := min(len(old)+len(first)+len(second), relayBacklog)
	if size > cap(old) {
		larger := bufpool.Get(max(size, min(2*len(old), relayBacklog)))
		copy(larger.Bytes, old)
		r.output.Release()
		r.output = larger
	}
	if r.output == nil {
		return 0, nil
	}
	r.output.Bytes = r.output.Bytes[:size]
	room := r.output.Bytes[len(old):]
	n := copy(room, first)
	n += copy(room[n:], second)
	r.awaited = r.awaited || n < len(first)+len(second)
	r.filled.Signal()
	return n, nil
}

func (r *relay) backlog() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.writing
	if r.output != nil {
		n += len(r.output.Bytes)
	}
	if r.writeErr != nil {
		return max(n, 1) // the stream goes down once its input has been read
	}
	r.awaited = r.awaited || n > 0
	return n
}

func (*relay) nudge() {}

func (r *relay) arrived() bool { return r.backlog() == 0 }

func (r *relay) closeWrite() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hangUp = true
	r.filled.Signal()
}

func (r *relay) writeLoop() {
	for out := r.nextOutput(); out != nil; out = r.nextOutput() {
		_, err := r.conn.Write(out.Bytes)
		out.Release()
		r.mu.Lock()
		r.writing, r.writeErr = 0, err
		tell := r.awaited
		r.awaited, r.wrote = false, r.wrote || tell
		r.mu.Unlock()
		if tell {
			r.signal()
		}
	}
}

func (r *relay) nextOutput() (out *bufpool.Buffer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.output == nil && !r.closed && r.writeErr == nil {
		if half, ok := r.conn.(interface{ CloseWrite() error }); ok && r.hangUp {
			_ = half.CloseWrite()
		}
		r.filled.Wait()
	}
	if r.closed || r.writeErr != nil {
		return nil
	}
	out, r.output, r.writing = r.output, nil, len(r.output.Bytes)
	return out
}

func (r *relay) close() {
	r.mu.Lock()
	r.closed = true
	r.consumed.Signal()
	r.filled.Signal()
	r.mu.Unlock()
	_ = bare(r.conn).Close()
}

func (*relay) status() status { return status{} }
