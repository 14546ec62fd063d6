package driver

import (
	"reflect"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/atomics"
	"github.com/go-ofi/gofabric/internal/bitnames"
	"github.com/go-ofi/gofabric/internal/progress"
)

// OpKind is fabric.OpKind.
type OpKind uint8

// The kinds of operation. Those from OpWrite on are remote accesses.
const (
	OpSend OpKind = iota + 1
	OpRecv
	OpSendTagged
	OpRecvTagged
	OpWrite
	OpRead
	OpAtomic
	OpFetchAtomic
	OpCompareAtomic
)

func (k OpKind) String() string {
	return bitnames.Pick(k, "", "send", "receive", "tagged send", "tagged receive", "write", "read",
		"atomic", "fetching atomic", "comparing atomic")
}

// Receives reports whether k is a receive rather than a transmit.
func (k OpKind) Receives() bool { return k == OpRecv || k == OpRecvTagged }

// Sends reports whether k sends a message.
func (k OpKind) Sends() bool { return k == OpSend || k == OpSendTagged }

// EntryFlags returns the flags of an entry that completes k.
func (k OpKind) EntryFlags() cq.Flags { return entryFlags[k] }

var entryFlags = [...]cq.Flags{
	OpSend: cq.Send, OpRecv: cq.Recv, OpSendTagged: cq.Send | cq.Tagged, OpRecvTagged: cq.Recv | cq.Tagged,
	OpWrite: cq.Write, OpRead: cq.Read, OpAtomic: cq.Atomic | cq.Write,
	OpFetchAtomic: cq.Atomic | cq.Read, OpCompareAtomic: cq.Atomic | cq.Read,
}

// Flags is fabric.Flags, which documents each.
type Flags uint32

// The flags of an operation.
const (
	Inject Flags = 1 << iota
	NoCompletion
	RemoteData
	Local
	Delivery
	More
	Fence
	MultiRecv
	Peek
	Claim
	Discard
	Background
)

// Op is an operation that package fabric has checked against the Info's Caps and Limits. It is
// valid only during Post: the slices Vec, Spans and Pieces too, though not the memory that Vec names.
type Op struct {
	Kind  OpKind
	Flags Flags
	Peer  *addr.Record // live in the endpoint's table; nil is any sender, or a MSG endpoint's peer
	Buf   []byte
	Vec   [][]byte // in place of Buf
	Spans []Span   // in place of both, if the provider has CapDeviceMemory; none is empty
	Len   int      // of whichever is set
	Tag   uint64
	Data  uint64
	Token any
	Call  *Call // nil unless a caller blocks for the result

	// These are set only for receives.
	Ignore   uint64
	MaxAlloc int
	MinFree  int

	// These are set only for remote accesses.
	Pieces          []Piece // at least one; their lengths add up to Len
	Atomic          atomics.Op
	Datatype        atomics.Type
	Compare, Result []byte
}

// Span is a range of one of the domain's own regions, and lies within it.
type Span struct {
	Region      Region
	Offset, Len int
}

// Piece is a range of a peer's region. It is not checked against Remote.Len.
type Piece struct {
	Remote Remote
	Offset uint64
	Len    int
}

// Call is where a blocking operation completes. It is guarded by the domain's lock.
type Call struct {
	Entry cq.Entry
	Done  bool
	Ended progress.Signal
	// Handle is the provider's, to find the operation again in Withdraw and Abort.
	Handle Handle
}

// Handle is a provider's record of an operation that has not completed.
type Handle interface {
	// Withdraw ends the operation, now or soon, if that disturbs no other. It ends with cause if it had no
	// effect, and else with fault.Aborted of that, unless it can be finished without its caller.
	Withdraw(cause error)
	// Abort completes the operation with cause, whatever it takes. The caller waits until it has.
	Abort(cause error)
}

// Comparable reports whether a token can be found again, which a NaN cannot.
func Comparable(token any) bool {
	v := reflect.ValueOf(token)
	return token == nil || v.Comparable() && v.Equal(v) //nolint:gocritic // that is the test
}
