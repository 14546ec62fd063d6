package fabric

// Stats is a look inside an [Endpoint], enough to see why a job is stuck.
type Stats struct {
	// MessagesSent and BytesSent count messages that have left. MessagesReceived and BytesReceived count
	// those that have arrived whole, whether or not a receive has taken them.
	MessagesSent, BytesSent         uint64
	MessagesReceived, BytesReceived uint64
	// Writes, Reads and Atomics count this endpoint's remote accesses that have left.
	Writes, BytesWritten uint64
	Reads, BytesRead     uint64
	Atomics              uint64
	// AccessesServed and AccessesDenied count peers' accesses, except those that bypass this CPU.
	AccessesServed, AccessesDenied uint64

	// TxPending is the number of transmits that have not completed. TxWaiting of them, with
	// TxWaitingBytes, wait for a peer to post receives, because they exceed its credit.
	TxPending, TxWaiting, TxWaitingBytes int
	// RxPosted is the number of receives that wait for a message.
	RxPosted int
	// KeptMessages is the number of unexpected messages, which wait for a receive, and KeptBytes the part of their
	// payload that is held here.
	KeptMessages, KeptBytes int

	// Peers is the number that the endpoint has state for, Connections the number of open ones, and
	// Dialling the number of peers that are being dialled.
	Peers, Connections, Dialling int
	// Connects counts connections made, Reconnects those of them to a peer that had lost one, and
	// Losses those that ended without a goodbye.
	Connects, Reconnects, Losses uint64
}

// Stats returns the endpoint's counts at this moment. It works after Close too.
func (e *Endpoint) Stats() Stats {
	if e == nil || e.inner == nil {
		return Stats{}
	}
	e.loop.Lock()
	defer e.loop.Unlock()
	return Stats(e.inner.Stats())
}
