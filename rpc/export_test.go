package rpc

import "testing"

// ByMessages makes the clients that t dials move bulk as they would on verbs.
func ByMessages(t testing.TB) {
	before := rmaProviders
	rmaProviders = nil
	t.Cleanup(func() { rmaProviders = before })
}

// MakeQuick has the reader run a method itself, as if it had always been quick.
func (s *Server) MakeQuick(method string) { s.methods[method].streak.Store(quickStreak) }

// Held counts what the server holds for its clients.
func (s *Server) Held() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.ep.Stats()
	return len(s.clients) + s.running + stats.Peers + stats.KeptMessages + stats.TxPending
}

// Held counts what the client holds for its calls.
func (c *Client) Held() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.latest.session.places) + c.latest.session.ep.Stats().KeptMessages
}

// IgnoreLimit makes the client exceed the server's MaxCalls.
func (c *Client) IgnoreLimit() { c.latest.session.places = make(chan struct{}, 100) }
