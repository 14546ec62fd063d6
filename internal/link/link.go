// Package link is the seam between the engine and what carries its frames.
//
// A link moves frames to one peer, reliably and in order, and knows nothing of what they mean.
// Calls never nest: a link calls its Sink only from Transport.Poll, and the engine calls no link
// from inside a Sink method. A failure met in any other call is reported by a later Poll, which the
// transport must bring about as it would for input.
package link

// SmallPayload is the longest payload that a link never holds on to: it is written or copied
// before Send or Put returns. It is also the least Limits.MaxPayload.
const SmallPayload = 8192

// Result is a link's answer to a transmission.
type Result uint8

const (
	// Done means that the link has taken the frame and has finished with the payload.
	Done Result = iota
	// Pending means that the link has taken it, and uses the memory until it calls Sink.Sent.
	Pending
	// Full means that it has taken nothing, and will call Sink.Writable or Sink.Down.
	Full
	// Declined is for Put and Get alone: the engine is to send the access in frames instead.
	Declined
)

// Limits describes a link.
type Limits struct {
	// MaxPayload is the most that the engine puts in one frame. Control frames wait for no more.
	MaxPayload int
	// Foreign says that the peer is C libfabric. The link then carries only what that can: Message,
	// Write, Read, Response, Grant and Ack both ways, and Offer and Payload inward. An Ack answers
	// the oldest frame that had WantAck. Nothing comes between the fragments of an operation.
	Foreign bool
}

// Link is one connection. Its methods need the domain's lock and never block, except that a link
// which was never started is closed without the lock.
type Link interface {
	// Limits is fixed for the link's life.
	Limits() Limits
	// Start begins to deliver frames, from the first that the peer sent. If it fails, Close follows.
	Start(s Sink) error
	// Send takes a frame, whose h.Len is len(payload). With more it may gather the frame, up to a
	// limit of its own, until a Send without more or a Flush. It does not keep h.
	Send(h *Header, payload []byte, more bool) Result
	// Flush writes what is gathered. It reports whether all frames taken so far would survive Close.
	// If not, the link goes on by itself, and calls Sink.Writable or Sink.Down when they would.
	Flush() (gone bool)
	// Resume makes the next Poll present again the frame that the sink put off. Only a Foreign link
	// has one.
	Resume()
	// Close ends the link at once, and the peer's sink gets Down after the frames that got out. When
	// it returns, no payload or window is touched again, by either side, and the sink is not called.
	Close()
}

// Sink is the engine's side of a link. It checks every field of a header itself.
type Sink interface {
	// Deliver presents a whole frame, and keeps neither argument. False means stop presenting: the
	// frame is put off until Resume, or the link is about to be closed.
	Deliver(h *Header, payload []byte) bool
	// DeliverBrief is a short way that a link may try first. A frame that is not taken is presented again.
	DeliverBrief(b Brief, payload []byte) (taken bool)
	// DeliverPacked is a short way for a link that has frames in the form of a Pack. The sink takes as many of
	// the first as suits it, and returns their length with its padding. If it takes none, the first is for Deliver.
	DeliverPacked(frames []byte) (taken int)
	// Place presents the header of a frame whose h.Len bytes, at least one, follow through Window
	// and Placed. It returns what Deliver does.
	Place(h *Header) bool
	// Window lends the memory for the next bytes of that payload. It is not empty and does not
	// reach beyond the frame. The sooner it is given back, the sooner a region can close.
	Window() []byte
	// Placed gives the window back with its first n bytes filled, possibly none.
	Placed(n int)
	// Sent ends the oldest transmission that was Pending.
	Sent()
	// Writable says that a link which was Full, or whose Flush said no, is worth another try.
	Writable()
	// Down says that the link has ended, after every frame that arrived. The cause is io.EOF if the
	// peer hung up in an orderly way. The engine then calls Close.
	Down(cause error)
}
