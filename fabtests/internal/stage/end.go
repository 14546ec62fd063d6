package stage

import (
	"errors"
	"fmt"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
)

// End is an endpoint, with the usual peer, and with methods that fail the case when it misbehaves.
type End struct {
	*fabric.Endpoint
	// To is the destination of transmits that name none.
	To   av.Addr
	side *Side
}

// Aim fills in the destination of a transmit.
func (e *End) Aim(op fabric.Op) *fabric.Op {
	if op.Peer == av.Any && op.Kind != fabric.OpRecv && op.Kind != fabric.OpRecvTagged {
		op.Peer = e.To
	}
	return &op
}

// Start posts op, which must be accepted.
func (e *End) Start(op fabric.Op, token any) {
	op.Token = token
	e.side.OK(e.Post(e.Aim(op)))
}

// Try runs op.
func (e *End) Try(op fabric.Op) (cq.Entry, error) { return e.Do(e.side.Ctx, e.Aim(op)) }

// Run runs op, which must succeed.
func (e *End) Run(op fabric.Op) cq.Entry {
	entry, err := e.Try(op)
	e.side.OK(err)
	return entry
}

// Fails runs op, which must end with an error that matches want, and mentions all of says.
func (e *End) Fails(op fabric.Op, want error, says ...string) {
	_, err := e.Try(op)
	e.side.Is(err, want)
	e.side.Says(err, says...)
}

// Tx waits for the next entry of the TxCQ.
func (e *End) Tx() cq.Entry { return e.side.Next(e.TxCQ()) }

// Rx waits for the next entry of the RxCQ.
func (e *End) Rx() cq.Entry { return e.side.Next(e.RxCQ()) }

// Next waits for an entry.
func (s *Side) Next(q *cq.Queue) cq.Entry {
	var out [1]cq.Entry
	_, err := q.Wait(s.Ctx, out[:])
	s.OK(err)
	return out[0]
}

// Collect waits for one entry for each of the tokens 0 to n-1, and returns them in that order.
func (s *Side) Collect(q *cq.Queue, n int) []cq.Entry {
	entries := make([]cq.Entry, n)
	for range n {
		entry := s.Next(q)
		i, ok := entry.Token.(int)
		if !ok || i < 0 || i >= n || entries[i].Token != nil {
			s.Fatalf("an entry that is not due, or came twice: %s", describe(entry))
		}
		entries[i] = entry
	}
	return entries
}

// Succeed is Collect for operations that must all succeed.
func (s *Side) Succeed(q *cq.Queue, n int) []cq.Entry {
	entries := s.Collect(q, n)
	for _, entry := range entries {
		s.OK(entry.Err)
	}
	return entries
}

// Empty fails the case if the queue has an entry.
func (s *Side) Empty(q *cq.Queue) {
	var out [1]cq.Entry
	if n, _ := q.Poll(out[:]); n != 0 {
		s.Fatalf("an entry that is not due: %s", describe(out[0]))
	}
}

// checkDrained makes every case a test that nothing completes twice.
func (s *Side) checkDrained() {
	for _, e := range s.ends {
		if !s.mayLose {
			s.Empty(e.TxCQ())
			s.Empty(e.RxCQ())
		}
	}
}

// Entry compares a whole entry. want.Err is a sentinel, and Source counts only where the provider can
// know it. A transmit's Tag and Data are not specified.
func (s *Side) Entry(got, want cq.Entry) {
	if !errors.Is(got.Err, want.Err) {
		s.Fatalf("want error %v, got %s", want.Err, describe(got))
	}
	s.Bytes("Entry.Buf", got.Buf, want.Buf)
	got.Err, want.Err, got.Buf, want.Buf = nil, nil, nil, nil
	if got.Flags&(cq.Recv|cq.RemoteWrite) == 0 {
		got.Tag, got.Data = want.Tag, want.Data
	} else if !s.Has(fabric.CapSource) {
		got.Source = want.Source
	}
	s.Equal("the entry", got, want)
}

// Ended checks the token and the error of an entry. err is a sentinel, or nil.
func (s *Side) Ended(got cq.Entry, token any, err error) {
	if got.Token != token || !errors.Is(got.Err, err) {
		s.Fatalf("want token %v and error %v, got %s", token, err, describe(got))
	}
}

func describe(e cq.Entry) string {
	return fmt.Sprintf("{Token: %v, Err: %v, Flags: %v, Len: %d, Tag: %#x, Source: %v}", e.Token, e.Err, e.Flags, e.Len, e.Tag, e.Source)
}

// Event waits for the endpoint's next event other than eq.Connected, which must be of this kind.
func (e *End) Event(kind eq.Kind) eq.Event {
	for {
		event, err := e.EQ().Wait(e.side.Ctx)
		e.side.OK(err)
		if event.Kind == kind {
			return event
		}
		e.side.True(event.Kind == eq.Connected, "want a %v event, got %+v", kind, event)
	}
}
