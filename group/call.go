package group

import "fmt"

// kind says which collective a call is.
type kind uint8

const (
	kindJoin kind = iota + 1
	kindBarrier
	kindBroadcast
	kindGather
	kindScatter
	kindAllgather
	kindAlltoall
	kindReduce
	kindAllreduce
	kindReduceScatter
	kindSplit
)

func (k kind) String() string {
	names := [...]string{
		"Join", "Barrier", "Broadcast", "Gather", "Scatter", "Allgather", "Alltoall", "Reduce", "Allreduce", "ReduceScatter", "Split",
	}
	if k < kindJoin || int(k) > len(names) {
		return fmt.Sprintf("collective %d", uint8(k))
	}
	return names[k-1]
}

// rooted reports whether some ranks can finish such a call before others have begun it.
func (k kind) rooted() bool {
	return k == kindBroadcast || k == kindGather || k == kindScatter || k == kindReduce
}

// call is what all ranks must agree on in one collective.
type call struct {
	Kind     kind     `json:"kind"`
	Element  element  `json:"element,omitempty"`
	Operator operator `json:"operator,omitempty"`
	Root     int      `json:"root,omitempty"`
	Size     int64    `json:"size,omitempty"` // bytes for each rank
}

func (c call) agrees(other call) bool {
	if c.Operator.agrees(other.Operator) {
		other.Operator = c.Operator
	}
	return c == other
}

func (c call) String() string {
	text := c.Kind.String()
	switch {
	case c.Kind == kindJoin || c.Kind == kindBarrier || c.Kind == kindSplit:
		return text
	case c.Element != 0:
		text += fmt.Sprintf(" of %d %v", c.Size/c.Element.size(), c.Element)
	default:
		text += fmt.Sprintf(" of %d bytes", c.Size)
	}
	if c.Operator != custom {
		text += fmt.Sprintf(" by %v", c.Operator)
	}
	if c.Kind.rooted() {
		text += fmt.Sprintf(" with root %d", c.Root)
	}
	return text
}

// after returns the digest of a group's calls, from that of those before c. It covers them all, so that a mismatch
// between ranks that only sent shows in their next call. Each factor is odd, so a difference in one field always
// changes it.
func (c call) after(digest uint32) uint32 {
	return (digest^digest>>15)*0x2c1b3c6d + uint32(c.Kind)*0x9e3779b1 + uint32(c.Element)*0x85ebca6b +
		uint32(c.Root)*0xc2b2ae35 + uint32(c.Size>>32)*0x27d4eb2f + uint32(c.Size)
}

// A tag has 48 bits, which is all that some providers of libfabric have. Only the receiver's mailbox is matched,
// since messages between two ranks keep their order. The rest is for the receiver to compare with its own.
//
//	47       35 34      32 31     0
//	  mailbox    operator   digest
const (
	mailboxBits   = 13
	mailboxShift  = 35
	operatorShift = 32
	comparedBits  = 1<<mailboxShift - 1
)

func tag(mailbox uint16, o operator, digest uint32) uint64 {
	return uint64(mailbox)<<mailboxShift | uint64(o)<<operatorShift | uint64(digest)
}

func operatorIn(tag uint64) operator { return operator(tag & comparedBits >> operatorShift) }

// mix hashes two numbers into one, as SplitMix64 does.
func mix(a, b uint64) uint64 {
	x := a + (b+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
