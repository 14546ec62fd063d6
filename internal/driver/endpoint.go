package driver

import (
	"net"
	"time"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/progress"
)

// EndpointAttr is fabric.EndpointAttr with every default applied.
type EndpointAttr struct {
	Source string
	Adopt  net.Listener // a bound socket for tcp to take over, or nil; Source is its address
	AV     *addr.Table
	Tx, Rx Lane
	Events Events
	Shared Endpoint // from RecvSharer, or nil

	// Changed is to be notified when Room or Drained may give a new answer.
	Changed *progress.Signal

	PeerTimeout      time.Duration
	HandshakeTimeout time.Duration
	NoGather         bool

	TxDepth, RxDepth int
	PeerBytes        int
	PeerEnvelopes    int
	MaxKeptBytes     int
	MaxPeers         int
	MaxHandshakes    int
}

// Endpoint moves data. Its methods need the domain's lock and never block, unless they say
// otherwise. It wraps the errors in its entries and events with fault.Wrap.
type Endpoint interface {
	// Name returns the endpoint's own name, and needs no lock.
	Name() string
	// Peer returns the record of a MSG endpoint's peer, or nil, and needs no lock.
	Peer() *addr.Record
	// Post accepts op, to complete it exactly once through a Lane, perhaps before it returns.
	// Until then it keeps op.Call.Handle set. If it returns an error, op had no effect. A full
	// queue is a bare fault.ErrAgain.
	Post(op *Op) error
	// Room returns what Post would for want of room or of a connection, for a transmit to a peer.
	Room(to *addr.Record) error
	// Cancel completes one unstarted operation that has this token with ErrCanceled. The token is
	// comparable. Blocking operations are never meant.
	Cancel(token any) bool
	// Stats returns the counts so far.
	Stats() Stats
	// Shutdown starts to deliver what was accepted and then to disconnect. Posted receives end with
	// ErrClosed. Only receives are posted from now on, for the messages that are kept.
	Shutdown()
	// Drained reports whether Shutdown has finished.
	Drained() bool
	// Abandon ends a Shutdown, and whatever is still pending with ErrClosed. Its error counts
	// the transmits of the endpoint's whole life that were reported sent, or were still pending,
	// and are not known to have arrived. It may be called again.
	Abandon() error
	// Close releases the endpoint after Abandon. It runs without the lock, once.
	Close() error
}

// Express is an Endpoint with short ways for the commonest operations. Each does all or nothing.
type Express interface {
	// SendNow sends a message of up to InjectSize, with only ExpressFlags, if nothing is in its way. It has then
	// finished with buf, and the caller completes the operation. Otherwise it does nothing, and the caller posts.
	SendNow(to *addr.Record, buf []byte, tag uint64, kind OpKind, flags Flags, blocking bool) (sent bool)
	// RecvNow posts a receive into one buffer, with only ExpressFlags, unless it might end at once or be refused.
	RecvNow(from *addr.Record, buf []byte, tag, ignore uint64, kind OpKind, flags Flags, token any, call *Call) (posted bool)
	// AccessNow starts a write or read of one piece of up to InjectSize, with only ExpressFlags, if it can go
	// past the peer's CPU at once. It has then been posted.
	AccessNow(to *addr.Record, buf []byte, piece *Piece, kind OpKind, flags Flags, call *Call, token any) (posted bool)
	// Settle gives the calls that RecvNow took their Handle.
	Settle()
}

// ExpressFlags are those that Express takes.
const ExpressFlags = Inject | NoCompletion | More | Local

// Stats is fabric.Stats, which documents each field.
type Stats struct {
	MessagesSent, BytesSent         uint64
	MessagesReceived, BytesReceived uint64
	Writes, BytesWritten            uint64
	Reads, BytesRead                uint64
	Atomics                         uint64
	AccessesServed, AccessesDenied  uint64

	TxPending, TxWaiting, TxWaitingBytes int
	RxPosted                             int
	KeptMessages, KeptBytes              int

	Peers, Connections, Dialling int
	Connects, Reconnects, Losses uint64
}
