package rpc

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// sharedReceives is how many receives a server keeps posted, besides those for each client's long requests.
const sharedReceives = 2 * batch

// Server runs handlers for any number of clients.
type Server struct {
	ep      *fabric.Endpoint
	log     *slog.Logger
	limits  limits
	secure  bool
	methods map[string]*method
	reader  reader
	closing sync.Once

	mu       sync.Mutex // taken before the domain's lock
	clients  map[av.Addr]*caller
	running  int           // handlers, also of clients that have gone
	draining bool          // no more handlers start
	drained  chan struct{} // closed once it is draining and none runs
}

// A caller is a client, as the server knows it. Server.mu guards calls, lastPull and gone.
type caller struct {
	addr         av.Addr
	name         string
	certificates []*x509.Certificate
	limits       limits
	calls        map[uint64]*Request
	lastPull     int64
	gone         bool
}

// Listen serves methods at addr, which is "host:port", ":port" or a name such as "shm://cache". Port 0 picks a
// free one. Once it has returned, ctx has no effect.
func (c Config) Listen(ctx context.Context, addr string, methods map[string]Handler) (*Server, error) {
	s := &Server{
		limits: c.limits(), secure: c.TLS != nil, methods: make(map[string]*method, len(methods)),
		clients: make(map[av.Addr]*caller), drained: make(chan struct{}),
	}
	for name, handler := range methods {
		if handler == nil || len(name) > maxMethod {
			return nil, fmt.Errorf("rpc: listen: %w: method %q needs a handler, and a name of at most %d bytes", fabric.ErrInvalid, name, maxMethod)
		}
		s.methods[name] = &method{name: name, handler: handler}
	}
	var err error
	if s.ep, err = c.open(ctx, fabric.Hints{Source: addr}); err != nil {
		return nil, fmt.Errorf("rpc: listen at %s: %w", addr, err)
	}
	s.log = s.ep.Domain().Attr().Logger
	s.startReading()
	return s, nil
}

// Name returns the address for clients to dial.
func (s *Server) Name() string { return s.ep.Name() }

// Peers describes the clients, as [fabric.Endpoint.Peers] does.
func (s *Server) Peers() []fabric.PeerStats { return s.ep.Peers() }

// Shutdown lets the calls that have begun finish, delivers their replies, and closes the server. Other calls fail
// with [ErrNotRun]. If ctx ends first, it closes the server at once and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("rpc: shutdown: %w: it needs a context", fabric.ErrInvalid)
	}
	defer func() { _ = s.Close() }()
	s.mu.Lock()
	s.refuseCalls()
	s.mu.Unlock()
	select {
	case <-s.drained:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	for _, c := range s.clients {
		s.post(c, &fabric.Op{Kind: fabric.OpSend, Flags: fabric.Fence}) // the farewell, which must not pass a reply
	}
	s.mu.Unlock()
	if s.ep.Shutdown(ctx) != nil { // clients that were lost are no failure of the server's
		return ctx.Err()
	}
	return nil
}

// Close fails the calls in flight and ends their handlers' contexts, but does not wait for the handlers.
// It can be repeated.
func (s *Server) Close() error {
	s.closing.Do(func() {
		s.mu.Lock()
		s.refuseCalls()
		for _, c := range s.clients {
			s.forget(c)
		}
		s.mu.Unlock()
		hangUp(s.ep)
		_ = s.ep.Close()
		<-s.reader.done
	})
	return nil
}

// refuseCalls needs s.mu.
func (s *Server) refuseCalls() {
	if !s.draining && s.running == 0 {
		close(s.drained)
	}
	s.draining = true
}

// dispatch acts on one entry, and returns the request that is now to be run, if any.
func (s *Server) dispatch(entry *cq.Entry) *Request {
	k, id := splitTag(entry.Tag)
	if entry.Token == nil && k == kindHello && entry.Err == nil {
		s.welcome(entry)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c, ok := entry.Token.(*caller); ok {
		s.drop(c, entry.Err)
		return nil
	}
	c := s.clients[entry.Source]
	switch {
	case c == nil: // left over from a session that has ended, as its client knows
	case entry.Err != nil:
		s.drop(c, entry.Err)
	case k == kindRequest:
		return s.admit(c, id, entry.Buf)
	case k == kindCancel || k == kindQuery:
		state := kindAbsent
		if r := c.calls[id]; r != nil {
			r.cancel()
			state = kindRunning
		}
		if k == kindQuery {
			s.post(c, &fabric.Op{Kind: fabric.OpSendTagged, Tag: state.tag(id)})
		}
	default:
		s.drop(c, errProtocol)
	}
	return nil
}

func (s *Server) welcome(entry *cq.Entry) {
	theirs, ok := parseHello(entry.Buf)
	c := &caller{addr: entry.Source, name: entry.Source.String(), limits: s.limits.within(theirs), calls: make(map[uint64]*Request)}
	if s.secure {
		for _, p := range s.ep.Peers() {
			if p.Addr == c.addr {
				c.certificates = p.Certificates
			}
		}
		if c.certificates == nil { // it has left already
			return
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.clients[c.addr]; old != nil {
		s.drop(old, errProtocol)
		return
	}
	// A client of another version gets the greeting too, so that its error can name ours.
	hello := fabric.Op{Kind: fabric.OpSendTagged, Flags: fabric.NoCompletion, Peer: c.addr, Tag: kindHello.tag(0), Buf: s.limits.hello()}
	if ok {
		if err := s.ep.PostRecv(nil, c.addr, c); err != nil {
			s.drop(c, err)
			return
		}
	}
	err := s.ep.Post(&hello)
	if errors.Is(err, fabric.ErrUnreachable) { // word of an earlier client's loss, at the same name
		err = s.ep.Post(&hello)
	}
	if err != nil {
		s.drop(c, err)
	} else if ok {
		s.clients[c.addr] = c
	}
}

// admit needs s.mu.
func (s *Server) admit(c *caller, id uint64, message []byte) *Request {
	h, name, args, ok := parseRequest(message)
	m := s.methods[string(name)]
	refuse := func(e *Error) {
		s.post(c, &fabric.Op{Kind: fabric.OpSendTagged, Tag: kindRefusal.tag(id), Buf: e.marshal()})
	}
	switch {
	case !ok || len(args) > c.limits.args || len(c.calls) >= c.limits.calls || c.calls[id] != nil:
		s.drop(c, errProtocol)
	case s.draining:
		refuse(&Error{CodeShuttingDown, "the server is shutting down"})
	case m == nil:
		refuse(&Error{CodeUnknownMethod, "the server has no such method"})
	default:
		r := newRequest(s, c, id, m, h, args)
		c.calls[id] = r
		s.running++
		return r
	}
	return nil
}

// answer ends a call. It never waits for the client.
func (s *Server) answer(r *Request, k kind, message []byte, flags fabric.Flags) {
	r.cancel()
	for range cap(r.transfers) { // those that the handler left running are ending now, and nothing may follow the answer
		r.transfers <- struct{}{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(r.caller.calls, r.id)
	s.post(r.caller, &fabric.Op{Kind: fabric.OpSendTagged, Flags: flags, Tag: k.tag(r.id), Buf: message})
	if s.running--; s.running == 0 && s.draining {
		close(s.drained)
	}
}

// post needs s.mu, so that nothing is sent to a client that was dropped, which would dial it.
func (s *Server) post(c *caller, op *fabric.Op) {
	if c.gone {
		return
	}
	op.Peer, op.Flags = c.addr, op.Flags|fabric.NoCompletion
	err := s.ep.Post(op)
	if errors.Is(err, fabric.ErrAgain) { // the full queue may not be this client's
		s.discardFailures()
		err = s.ep.Post(op)
	}
	if err != nil && !errors.Is(err, fabric.ErrClosed) {
		s.drop(c, err)
	}
}

// discardFailures reads the entries of replies to clients that were lost, at most TxDepth for each.
func (s *Server) discardFailures() {
	var entries [8]cq.Entry
	for n := len(entries); n == len(entries); {
		n, _ = s.ep.TxCQ().Poll(entries[:])
	}
}

// drop needs s.mu. ErrClosed is the server's own shutdown, which has yet to deliver the client's replies.
func (s *Server) drop(c *caller, cause error) {
	if c.gone || errors.Is(cause, fabric.ErrClosed) && s.draining {
		return
	}
	if !errors.Is(cause, fabric.ErrUnreachable) || len(c.calls) > 0 {
		s.log.Info("rpc: dropped a client", "peer", c.name, "calls", len(c.calls), "cause", cause)
	}
	s.forget(c)
	_ = s.ep.Disconnect(c.addr) // it may have left already
	s.discardFailures()
}

// forget needs s.mu.
func (s *Server) forget(c *caller) {
	c.gone = true
	delete(s.clients, c.addr)
	for _, r := range c.calls {
		r.cancel()
	}
}
