package rpc

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

const (
	// batch is the most entries that either end reads at once.
	batch = 64
	// stalledSend is how long a send may keep its caller from reading.
	stalledSend = 20 * time.Millisecond
	// pause between calls is too short for a server to die and be replaced in.
	pause = 50 * time.Microsecond
)

var errFarewell = &Error{CodeShuttingDown, "the server has shut down"}

// A session is a client's endpoint, for as long as one server knows it. It is never used again after a loss, so
// nothing of one server's calls can reach the next.
//
// No goroutine is set aside to read replies, since waking the caller would cost more than a call on shm. One of the
// callers that wait, the leader, reads for all of them until its own reply has come.
type session struct {
	ep       *fabric.Endpoint
	server   av.Addr
	limits   limits
	rma      bool
	short    int // the longest request that is injected
	live     context.Context
	end      context.CancelCauseFunc
	farewell atomic.Bool
	lastID   atomic.Uint64
	began    time.Time
	entered  atomic.Int64 // how long after that a call last found the session idle and alive

	places chan struct{} // holds one for each call in flight
	long   chan struct{} // holds one for each long request that is being sent
	leader chan struct{} // holds one while there is a leader
	check  chan struct{} // holds one while a call makes sure of the server
	// woken counts calls that have an entry and have yet to run. Their callers are likely to call again, so
	// requests wait for them, to share a write.
	woken   atomic.Int32
	entries [batch]cq.Entry // the leader's
	spare   sync.Pool       // of *call
}

func dial(open context.Context, c Config, addr string) (*session, error) {
	ctx, cancel := context.WithTimeout(open, c.peerTimeout())
	defer cancel()
	ep, err := c.open(ctx, fabric.Hints{Dest: addr})
	if err != nil {
		return nil, err
	}
	s := &session{
		ep: ep, rma: safeForRMA(ep), short: min(ep.Info().InjectSize, shortMessage),
		long: make(chan struct{}, longRequests), leader: make(chan struct{}, 1), check: make(chan struct{}, 1), began: time.Now(),
	}
	if err := s.greet(ctx, addr, c.limits()); err != nil {
		if open.Err() != nil {
			err = fabric.ErrClosed
		} else if ctx.Err() != nil { // which is not the caller's deadline, and must not look like it
			err = fmt.Errorf("%w: no server of package rpc answered within %v", fabric.ErrUnreachable, c.peerTimeout())
		}
		_ = ep.Disconnect(s.server)
		_ = ep.Close()
		return nil, err
	}
	s.places = make(chan struct{}, s.limits.calls)
	s.live, s.end = context.WithCancelCause(open)
	s.lastID.Store(rand.Uint64()) // an earlier client may have had this name
	return s, nil
}

func (s *session) greet(ctx context.Context, addr string, own limits) (err error) {
	if s.server, err = s.ep.AV().Insert(ctx, addr); err != nil {
		return err
	}
	if err := s.ep.Connect(ctx, s.server); err != nil {
		return err
	}
	if err := s.ep.PostRecv(nil, s.server, s); err != nil {
		return err
	}
	if _, err := s.ep.Do(ctx, &fabric.Op{Kind: fabric.OpSendTagged, Peer: s.server, Tag: kindHello.tag(0), Buf: own.hello()}); err != nil {
		return err
	}
	entry, err := s.ep.Do(ctx, &fabric.Op{Kind: fabric.OpRecvTagged, Peer: s.server, Tag: kindHello.tag(0), MaxAlloc: maxHeader})
	if err != nil {
		return err
	}
	theirs, ok := parseHello(entry.Buf)
	if !ok {
		return fmt.Errorf("%w: it greets with %.16q", errProtocol, entry.Buf)
	}
	s.limits = own.within(theirs)
	return nil
}

// closeWhenEnded fails the calls in flight, lets them take the replies that have arrived, and frees the endpoint.
func (s *session) closeWhenEnded() {
	<-s.live.Done()
	hangUp(s.ep)
	for range cap(s.places) {
		s.places <- struct{}{}
	}
	_ = s.ep.Close()
}

// cause says why the session has ended, or is nil.
func (s *session) cause() error {
	if s.live.Err() == nil {
		return nil
	}
	if err := context.Cause(s.live); !errors.Is(err, context.Canceled) {
		return err
	}
	return fabric.ErrClosed
}

// acquire takes one of a semaphore's places, unless either context ends first.
func acquire(ctx, owner context.Context, places chan<- struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	default:
	}
	select {
	case places <- struct{}{}:
		return true
	case <-ctx.Done():
	case <-owner.Done():
	}
	return false
}

// enter takes a place for one call.
func (s *session) enter(ctx context.Context) error {
	if len(s.places) == 0 { // so nobody has been reading, and a loss may be waiting in the queue
		s.poll()
		now := time.Since(s.began)
		if now-time.Duration(s.entered.Load()) > pause {
			if err := s.makeSure(ctx); err != nil {
				return err
			}
		}
		s.entered.Store(int64(now))
	}
	if !acquire(ctx, s.live, s.places) {
		return errors.Join(ctx.Err(), s.cause())
	}
	err := s.cause()
	if err != nil {
		<-s.places
	}
	return err
}

// poll reads the queue once, unless there is a leader to do so.
func (s *session) poll() {
	select {
	case s.leader <- struct{}{}:
		n, _ := s.ep.RxCQ().Poll(s.entries[:]) // it fails only once the session has ended
		s.deliver(n)
		<-s.leader
	default:
	}
}

// makeSure ends the session if this host knows that the server has gone. Once a request has left, nothing could
// tell whether it had run.
func (s *session) makeSure(ctx context.Context) error {
	if !acquire(ctx, s.live, s.check) {
		return errors.Join(ctx.Err(), s.cause())
	}
	defer func() { <-s.check }()
	if err := s.cause(); err != nil {
		return err
	}
	err := s.ep.Connect(ctx, s.server)
	if s.poll(); ctx.Err() != nil { // if it has reached a new server, the loss of the old is in the queue
		return ctx.Err()
	}
	if err != nil {
		s.end(err)
	}
	return s.cause()
}

// await returns the entry of c's receive, or ctx's error.
func (s *session) await(ctx context.Context, c *call) (entry cq.Entry, err error) {
	select {
	case s.leader <- struct{}{}:
	default:
		select {
		case s.leader <- struct{}{}:
		case entry = <-c.entry:
			s.woken.Add(-1)
			return entry, nil
		case <-ctx.Done():
			return entry, ctx.Err()
		}
	}
	defer func() { <-s.leader }()
	for len(c.entry) == 0 {
		if s.woken.Load() > 0 {
			runtime.Gosched()
		}
		n, err := s.ep.RxCQ().Wait(ctx, s.entries[:])
		if err != nil {
			return entry, err
		}
		s.deliver(n)
	}
	s.woken.Add(-1)
	return <-c.entry, nil
}

// sendLong waits for a send from the caller's memory. If that stalls, it has a goroutine lead meanwhile: all callers
// may be sending, to a server whose loss is waiting in the queue, and the endpoint would dial it until PeerTimeout.
func (s *session) sendLong(ctx context.Context, op *fabric.Op) error {
	sending, sent := context.WithCancel(context.Background())
	defer sent()
	defer time.AfterFunc(stalledSend, func() { s.lead(sending) }).Stop()
	_, err := s.ep.Do(ctx, op)
	return err
}

// lead reads for the callers until ctx or the session ends.
func (s *session) lead(ctx context.Context) {
	if !acquire(ctx, s.live, s.leader) {
		return
	}
	defer func() { <-s.leader }()
	for ctx.Err() == nil {
		n, err := s.ep.RxCQ().Wait(ctx, s.entries[:])
		if err != nil {
			return
		}
		s.deliver(n)
	}
}

func (s *session) deliver(n int) {
	for _, entry := range s.entries[:n] {
		if c, ok := entry.Token.(*call); ok {
			s.woken.Add(1)
			c.entry <- entry // it has room, since a call has one receive at a time
		} else if entry.Err != nil {
			s.end(entry.Err)
		} else {
			s.farewell.Store(true)
			s.end(errFarewell)
		}
	}
	clear(s.entries[:n])
}
