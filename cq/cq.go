// Package cq holds the two ways to learn that operations have finished: the completion
// queue (fid_cq) and the counter (fid_cntr).
//
// Whoever polls or waits runs the domain's I/O on their own goroutine, which is what makes it
// fast. Nobody has to: transfers also go on while the program sleeps. Every method is safe for
// concurrent use.
package cq

import (
	"context"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/bitnames"
	"github.com/go-ofi/gofabric/internal/queue"
)

// Flags says what kind of operation an [Entry] completes.
type Flags uint32

// The flags of an [Entry].
const (
	Send        Flags = 1 << iota // a message was sent (FI_SEND)
	Recv                          // a message was received (FI_RECV)
	Tagged                        // with Send or Recv: it was tagged (FI_TAGGED)
	Read                          // a read or a fetching atomic has its result (FI_READ)
	Write                         // a write or a plain atomic was made (FI_WRITE)
	Atomic                        // with Read or Write: it was an atomic (FI_ATOMIC)
	RemoteWrite                   // a peer wrote to a region, with data (FI_REMOTE_WRITE)
	RemoteData                    // Entry.Data is set (FI_REMOTE_CQ_DATA)
	Released                      // the last entry of a multi-receive buffer (FI_MULTI_RECV)
)

func (f Flags) String() string {
	return bitnames.Join(f, "Send", "Recv", "Tagged", "Read", "Write", "Atomic", "RemoteWrite", "RemoteData", "Released")
}

// Entry is the outcome of one operation (fi_cq_tagged_entry and fi_cq_err_entry). Once it has
// been read, the operation's buffers are the caller's again and are never touched.
type Entry struct {
	// Token is the one that the operation was posted with. It is nil for a peer's write, and
	// in the report of injects that failed.
	Token any
	// Err is nil on success. Failures arrive in line; there is no second queue.
	Err   error
	Flags Flags
	// Buf is what was received, cut to its length. It is nil for a transmit, and for a
	// receive into Op.Vec or Op.Spans.
	Buf []byte
	// Len is the full length of the message or transfer, even if it was truncated.
	Len int
	// Tag is the sender's tag, and Data its remote CQ data.
	Tag, Data uint64
	// Source is the sender of a message or a write. It can be replied to even if it was never
	// inserted, for as long as its connection lasts. For a transmit it is the peer.
	Source av.Addr
}

// Attr configures a [Queue] (fi_cq_attr).
type Attr struct {
	// Size is the number of unread entries at which posts get fabric.ErrAgain. Operations
	// already accepted grow the queue beyond it, so no entry is ever dropped. Zero means 16384.
	Size int
}

// Queue is a completion queue, for any number of endpoints of one domain. Get one from
// Domain.OpenCQ, Endpoint.TxCQ or Endpoint.RxCQ.
type Queue queue.Waitable[Entry]

// Poll moves finished operations to out and returns their number, which is 0 when there are none
// (fi_cq_read). It never blocks. A closed queue gives its entries, and then fabric.ErrClosed.
func (q *Queue) Poll(out []Entry) (int, error) { return (*queue.Waitable[Entry])(q).Poll(out) }

// Wait is Poll, but blocks until there is an entry (fi_cq_sread). It returns entries or an
// error, never both: ctx's own error, or fabric.ErrClosed. A failed operation is an entry.
func (q *Queue) Wait(ctx context.Context, out []Entry) (int, error) {
	return (*queue.Waitable[Entry])(q).Wait(ctx, out)
}

// Close ends waits on the queue, and posts that would complete to it (fi_close).
func (q *Queue) Close() error { return (*queue.Waitable[Entry])(q).Close() }
