package driver

import (
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/queue"
)

// Completions is where the operations of one direction complete.
type Completions struct {
	CQ      *queue.Waitable[cq.Entry]
	Counter *queue.Counter // or nil
}

// Complete counts an operation, and returns its entry with Err set, for the caller to fill in
// before it unlocks. It returns nil if the operation reports nothing.
func (l *Completions) Complete(call *Call, flags Flags, err error) *cq.Entry {
	if l.Counter != nil {
		l.Counter.Count(err)
	}
	if call == nil && err == nil && flags&NoCompletion == 0 {
		return l.CQ.Add()
	}
	return l.Report(call, flags, err)
}

// Report is Complete without the counting.
func (l *Completions) Report(call *Call, flags Flags, err error) *cq.Entry {
	var e *cq.Entry
	switch {
	case call != nil:
		call.Done, call.Handle = true, nil
		call.Ended.Notify()
		e = &call.Entry
	case flags&NoCompletion != 0 && err == nil:
		return nil
	default:
		e = l.CQ.Add()
	}
	e.Err = err
	return e
}

// Events is an endpoint's or a listener's way to its event queue.
type Events struct {
	Queue *queue.Waitable[eq.Event]
	Token any
}

// Raise adds e with the token, and reports false if the queue is closed. It takes the queue's own
// lock, and may be called under a domain's.
func (ev Events) Raise(e eq.Event) bool {
	q := ev.Queue
	q.Loop().Lock()
	defer q.Loop().Unlock()
	e.Token = ev.Token
	switch {
	case q.Closed():
		return false
	case !q.Full() || e.Kind == eq.ConnRequest:
		*q.Add() = e
	case q.Newest().Kind != eq.Overrun:
		*q.Add() = eq.Event{Kind: eq.Overrun}
	}
	return true
}
