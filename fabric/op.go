package fabric

import (
	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/bitnames"
	"github.com/go-ofi/gofabric/internal/driver"
)

// Op describes an operation for [Endpoint.Post] or [Endpoint.Do] (fi_msg, fi_msg_tagged, fi_msg_rma and
// fi_msg_atomic). The Op is never kept or changed, and can live on the stack. The memory that it names
// belongs to the library until the operation completes, and is never touched after that.
type Op struct {
	Kind  OpKind
	Flags Flags
	// Peer is the destination, or the sender to receive from. av.Any receives from all, and on a MSG
	// endpoint is the peer.
	Peer av.Addr
	// Buf is the message, the room for one, the bytes to write, the room to read into, or an atomic's
	// operand. Any slice will do; it need not be in a region.
	Buf []byte
	// Vec stands in place of Buf, as if its pieces were joined.
	Vec [][]byte
	// Spans stands in place of both, and names parts of regions. That is the way to use device memory.
	Spans []Span
	// MaxAlloc makes a receive with no buffer allocate one for the message, of up to this size. The entry's
	// Buf is then the caller's.
	MaxAlloc int
	// MinFree is the room below which a [MultiRecv] buffer is released (FI_OPT_MIN_MULTI_RECV).
	MinFree int
	// Tag matches if it agrees with the receive's in every bit that the receive does not Ignore.
	Tag, Ignore uint64
	// Data goes to the peer's entry with the [RemoteData] flag.
	Data uint64
	// Remote is the region to access, and Offset the place in it.
	Remote Remote
	Offset uint64
	// Pieces stands in place of Remote and Offset, for a write or read of several ranges. Their lengths add
	// up to the buffer's. If one is denied, none is accessed.
	Pieces []Piece

	// Atomic is applied to elements of Datatype, in this host's byte order.
	Atomic   AtomicOp
	Datatype Datatype
	// Compare holds the values that [OpCompareAtomic] compares with. Result gets the old values, for that
	// and [OpFetchAtomic]. Both are as long as the operand.
	Compare, Result []byte

	// Token comes back in the entry (libfabric's operation context). A pointer costs no allocation.
	Token any
}

// Piece is a range of a peer's region (fi_rma_iov).
type Piece struct {
	Remote Remote
	Offset uint64
	Len    int
}

// OpKind says what an [Op] does. Zero is invalid.
type OpKind uint8

// The kinds of operation. Messages from one endpoint to another match in the order sent, and take the
// oldest receive that fits. Tagged and plain messages never match each other's receives.
const (
	// OpSend sends a message (fi_sendmsg). It succeeds when the buffer is free.
	OpSend = OpKind(driver.OpSend)
	// OpRecv receives one (fi_recvmsg).
	OpRecv = OpKind(driver.OpRecv)
	// OpSendTagged is OpSend with a tag (fi_tsendmsg).
	OpSendTagged = OpKind(driver.OpSendTagged)
	// OpRecvTagged is OpRecv for a tag (fi_trecvmsg).
	OpRecvTagged = OpKind(driver.OpRecvTagged)
	// OpWrite writes to a peer's region (fi_writemsg). It succeeds when it has been applied, and a message
	// or remote data sent after it is seen after it.
	OpWrite = OpKind(driver.OpWrite)
	// OpRead reads from a peer's region (fi_readmsg). It sees earlier writes, and may see later ones.
	OpRead = OpKind(driver.OpRead)
	// OpAtomic combines its operand into a peer's region (fi_atomicmsg). Each element is atomic with
	// respect to other atomics through the same target domain.
	OpAtomic = OpKind(driver.OpAtomic)
	// OpFetchAtomic is OpAtomic, and returns the old values (fi_fetch_atomicmsg).
	OpFetchAtomic = OpKind(driver.OpFetchAtomic)
	// OpCompareAtomic is OpFetchAtomic for the operations that compare (fi_compare_atomicmsg).
	OpCompareAtomic = OpKind(driver.OpCompareAtomic)
)

func (k OpKind) String() string { return driver.OpKind(k).String() }

// Flags modify an [Op].
type Flags uint32

// The flags of an operation.
const (
	// Inject frees the buffer of a send, write or atomic as soon as the call returns (FI_INJECT). It takes
	// up to Info.InjectSize bytes. With NoCompletion it is fi_inject, and Do then waits only for room.
	Inject = Flags(driver.Inject)
	// NoCompletion writes no entry on success (FI_SELECTIVE_COMPLETION). A failure still writes one.
	NoCompletion = Flags(driver.NoCompletion)
	// RemoteData sends Op.Data with a message or a write (FI_REMOTE_CQ_DATA). A write then gives an entry
	// in the peer's RxCQ, and uses no receive.
	RemoteData = Flags(driver.RemoteData)
	// Local completes a write or an atomic as soon as its buffer is free (FI_INJECT_COMPLETE). If it is
	// denied after that, there is an entry with no token.
	Local = Flags(driver.Local)
	// Delivery completes a send only when the peer holds the message (FI_DELIVERY_COMPLETE).
	Delivery = Flags(driver.Delivery)
	// More says that another transmit follows at once, so that they may share a write (FI_MORE).
	More = Flags(driver.More)
	// Fence holds a transmit, and those after it, until all earlier ones to its peer have taken effect
	// (FI_FENCE).
	Fence = Flags(driver.Fence)
	// MultiRecv lets a posted buffer take one message after another, each with its own entry
	// (FI_MULTI_RECV). It is released when less than Op.MinFree is left, the next message does not fit, or
	// it has taken as many messages as it has bytes. The last entry has cq.Released, and lacks cq.Recv if it
	// holds no message.
	MultiRecv = Flags(driver.MultiRecv)
	// Peek completes a receive at once with the length, tag, data and source of the message that it would
	// match, and leaves the message (FI_PEEK). If there is none it completes with [ErrNoMessage].
	Peek = Flags(driver.Peek)
	// Claim, with Peek, sets the message aside under Op.Token. Alone, it receives the message that was set
	// aside under the same token (FI_CLAIM).
	Claim = Flags(driver.Claim)
	// Discard, with Peek or Claim, drops the message (FI_DISCARD). On a receive of one exact tag from one peer, it
	// drops the message when that comes, if the receive is canceled: so late replies to calls that gave up use no
	// credit. That needs [CapSendFirst], and holds for the peer's latest 65,536 such receives, until it is lost.
	Discard = Flags(driver.Discard)
	// Background lets later operations pass a write or a read, so that a long one does not hold them up. Nothing
	// is then known to be seen after it, unless that has Fence.
	Background = Flags(driver.Background)
)

func (f Flags) String() string {
	return bitnames.Join(f, "Inject", "NoCompletion", "RemoteData", "Local", "Delivery", "More", "Fence",
		"MultiRecv", "Peek", "Claim", "Discard", "Background")
}
