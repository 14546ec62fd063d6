// Package link is the seam between the engine and what carries its frames.
//
// A link is a stream of bytes to one peer, reliable and in order, and need know nothing of the frames in it.
// Calls never nest: a link calls its Sink only from Transport.Poll, and the engine calls no link from inside a
// Sink method. A failure met in any other call is reported by a later Poll, which the transport must bring about
// as it would for input.
package link

import (
	"crypto/x509"

	"github.com/go-ofi/gofabric/internal/driver"
)

// Limits describes a link. It is fixed for the link's life.
type Limits struct {
	// MaxChunk is the longest chunk, and the longest Put or Get. Other frames wait for no more than that.
	MaxChunk int
	// BatchSize is how many bytes of frames the engine coalesces before it writes them regardless.
	BatchSize int
	// MaxCoalesced is the longest payload that is worth a copy into the batch. If it is wire.SmallPayload, each
	// frame but a chunk lies wholly in the batch. If it is less, the last one's payload may come beside it.
	MaxCoalesced int
	// Resumable says that an RDM session may outlive the link, and go on over another. Such a link borrows nothing.
	Resumable bool

	// The rest is for an adapter to a peer that speaks another protocol.

	// Serial says that a transfer, once begun, can be neither passed nor taken back. The engine sends one
	// operation or response at a time, in order, though frames that are neither may come between chunks. It sends
	// Abort for a transfer only as a last resort, and the link then goes Down. The link is Buffered, and takes
	// all that it is offered, so that frames for itself never wait. The engine starts nothing while it has a backlog.
	Serial bool
	// Patient says that the peer may be silent in good health, so that only the link can tell its death.
	Patient bool
	// Refuses, if set, says why the peer cannot be sent a kind of operation, by an endpoint with or without
	// shared receives.
	Refuses func(kind driver.OpKind, sharedRecv bool) error
}

// Loan is a kind of memory that a link borrows.
type Loan uint8

const (
	// Outgoing is the chunks and Puts for which Sink.Sent is owed.
	Outgoing Loan = iota
	// Incoming is the window for which Sink.Placed is owed.
	Incoming
)

// Link is one connection. Its methods need the domain's lock and never block, except that a link which was
// never started is closed without the lock.
type Link interface {
	Limits() Limits
	Path() Path
	// Identify judges the name that an RDM peer gives itself in its hello.
	Identify(name string) (Identity, error)
	// Start begins to deliver bytes, from the first that the peer sent. If it fails, Close follows.
	Start(s Sink) error
	// Redirect gives a started link another sink.
	Redirect(s Sink)
	// Write sends what it can of batch and then of payload, and returns how much that was. If it is not all, the
	// link calls Sink.Writable or Sink.Down, and is then offered the rest.
	//
	// It keeps neither slice, unless it says borrowed: it has then taken all of both, and uses payload until it
	// calls Sink.Sent. Only a payload of more than wire.SmallPayload can be borrowed, and that ends a chunk.
	Write(batch, payload []byte) (n int, borrowed bool)
	// Flush starts the Puts and Gets that were told of more. It reports whether all that the link has taken would
	// survive Close. If not, it goes on by itself, and calls Sink.Writable or Sink.Down when it would.
	Flush() (gone bool)
	// Recall has the link give borrowed memory back as soon as it can, even if the peer's process is stopped, and
	// stay up. Polls report that as usual, by Sink.Sent or Sink.Placed. No byte of the stream is lost: the link
	// goes on from a copy of its own, or asks for another window.
	Recall(what Loan)
	// Close ends the link at once, and the peer's sink gets Down after the bytes that got out. When it returns,
	// no borrowed memory is touched again, by either side, and the sink is not called.
	Close()
}

// Path describes a link to an operator. What the link does not know is zero.
type Path struct {
	driver.PathStats
	Protocol     string // if it is not the engine's own
	Certificates []*x509.Certificate
}

// Vectored is a Link that takes a chunk which lies in up to iovec.Most parts.
type Vectored interface {
	// WriteParts is Write for such a payload. It does not keep the list, even if it borrows the parts.
	WriteParts(batch []byte, parts [][]byte) (n int, borrowed bool)
}

// Windows is Sink.Window for a link that can fill up to iovec.Most parts. It appends them to an empty list.
func Windows(s Sink, parts [][]byte) [][]byte {
	if scatters, ok := s.(interface{ Windows([][]byte) [][]byte }); ok {
		return scatters.Windows(parts)
	}
	return append(parts, s.Window())
}

// Buffered is a Link that holds what it has taken inside this process for a time.
type Buffered interface {
	// Backlog returns at least the number of bytes taken that the kernel does not have yet. If that is not zero,
	// the link calls Sink.Writable or Sink.Down when it has fallen.
	Backlog() int
}

// Remote is a Link whose peer can vanish without a word. It goes Down by itself if that happens while it is idle.
type Remote interface {
	// Arrived reports whether the peer's host has all that was written, so that the link is idle.
	Arrived() bool
}

// Identity is what a link knows of the name that its peer claims.
type Identity struct {
	// Name is the claim, canonical and as it reads from here.
	Name string
	// Alias is a second name that reaches the peer from here, or "".
	Alias string
	// Verified says that the peer is where Name says, so no other live endpoint has that name.
	Verified bool
	// Covers, if set, says which canonical names the peer's credentials entitle it to. It gets no other.
	Covers func(name string) bool
	// Principal is the same for links whose peers have shown the same credentials.
	Principal string
}

// Sink is the engine's side of a link. It checks all that it is given.
type Sink interface {
	// Deliver presents the next bytes of the stream, cut anywhere, and does not keep them. False means that the
	// link is about to be closed, and is to present no more.
	Deliver(run []byte) bool
	// Due returns how many of the next bytes are the rest of a chunk. In place of Deliver, a link may put those
	// where they belong, through Window and Placed.
	Due() int
	// Window lends the memory for some of those bytes, at least one. The link may keep it from one Poll to the
	// next, and presents nothing meanwhile.
	Window() []byte
	// Placed gives the window back with its first n bytes filled, possibly none.
	Placed(n int)
	// Sent gives back the oldest payload that was borrowed, or ends the oldest Put or Get that was Pending.
	Sent()
	// Writable says that a link which took less than it was offered, was Full, or whose Flush said no, is worth
	// another try.
	Writable()
	// Down says that the link has ended, after every byte that arrived. The cause is io.EOF if the peer hung up
	// in an orderly way. The engine then calls Close.
	Down(cause error)
}
