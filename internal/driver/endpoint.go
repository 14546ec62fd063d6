package driver

import (
	"crypto/x509"
	"net"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/progress"
)

// EndpointAttr is fabric.EndpointAttr with every default applied.
type EndpointAttr struct {
	Source string
	Adopt  net.Listener // a bound socket for tcp to take over, or nil; Source is its address
	AV     *addr.Table
	Tx, Rx Completions
	Events Events
	Shared Endpoint // from RecvSharer, or nil

	// Advertise is as in ListenAttr.
	Advertise string
	// Host is, for Dial, the host name and port that its name was resolved from, or "".
	Host string

	// Changed is to be notified when Drained may give a new answer, or a post that had no room may have some,
	// unless that waits among a peer's Waiters.
	Changed *progress.Signal

	PeerTimeout      time.Duration
	HandshakeTimeout time.Duration
	NoCoalesce       bool

	TxDepth, RxDepth int
	PeerBytes        int
	GrowsCredit      bool // beyond PeerBytes, which the user has not set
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
	// Post accepts op, to complete it exactly once through its Completions, perhaps before it returns.
	// Until then it keeps op.Call.Handle set. If it returns an error, op had no effect. A full
	// queue is a bare fault.ErrAgain.
	Post(op *Op) error
	// Room returns what Post would for want of room or of a connection, for a transmit to a peer.
	Room(to *addr.Record) error
	// Cancel ends one operation that has this token, as Handle.Withdraw does, or reports that it cannot. The
	// token is Comparable. Blocking operations are never meant.
	Cancel(token any) bool
	// Stats returns the counts so far.
	Stats() Stats
	// Shutdown starts to deliver what was accepted and then to disconnect. Posted receives end with
	// ErrClosed. Only receives are posted from now on, for the messages that have arrived.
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

// FastPath is an Endpoint that takes the commonest operations without an Op, which costs as much as they do. They
// have one buffer, and only FastFlags. Each method either does as Post, or does nothing and reports false.
type FastPath interface {
	// TrySend is for a message of up to InjectSize.
	TrySend(to *addr.Record, buf []byte, tag uint64, kind OpKind, flags Flags, call *Call, token any) (posted bool)
	// TryRecv is for a receive.
	TryRecv(from *addr.Record, buf []byte, tag, ignore uint64, kind OpKind, flags Flags, call *Call, token any) (posted bool)
	// TryAccess is for a write or read of one piece of up to InjectSize.
	TryAccess(to *addr.Record, buf []byte, piece *Piece, kind OpKind, flags Flags, call *Call, token any) (posted bool)
}

// FastFlags are those that FastPath takes.
const FastFlags = Inject | NoCompletion | More | Local

// PeerWaiter is an Endpoint whose transmits wait for room at each peer apart.
type PeerWaiter interface {
	// Waiters returns those of a peer for which Room has said ErrAgain, or else nil.
	Waiters(to *addr.Record) *Waiters
}

// Waiters is the calls that wait for room at one peer. One is woken for each place that comes free, and wakes the
// next if it leaves that place unused. All are woken if the peer fails, or its name comes to mean another.
type Waiters struct {
	progress.Signal
	// Failures counts the times that the peer has failed. Whoever waited through one ends with Err.
	Failures uint64
	Err      error
}

// Connector is an Endpoint that has a connection to each peer.
type Connector interface {
	// Connect dials a peer that has no connection, and ends call once it has one or is refused.
	Connect(to *addr.Record, call *Call) error
	// Disconnect ends the connection, and fails what is pending.
	Disconnect(to *addr.Record)
	Peers() []PeerStats
	// Waiting returns one peer's PeerStats.Waiting.
	Waiting(to *addr.Record) string
}

// PeerStats is fabric.PeerStats, which documents each field.
type PeerStats struct {
	Addr                    av.Addr
	Name, Protocol          string
	TxPending, Unconfirmed  int
	OldestPending           time.Duration
	Waiting                 string
	KeptMessages, KeptBytes int
	Certificates            []*x509.Certificate
	Paths                   []PathStats
}

// PathStats is fabric.PathStats.
type PathStats struct {
	Provider, Local, Remote  string
	Err                      error
	BytesSent, BytesReceived uint64
	RTT                      time.Duration
}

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
