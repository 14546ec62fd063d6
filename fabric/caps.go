package fabric

import (
	"github.com/go-ofi/gofabric/internal/bitnames"
	"github.com/go-ofi/gofabric/internal/driver"
)

// EndpointType says how an endpoint relates to its peers (fi_ep_type).
type EndpointType uint8

// The types of endpoint.
const (
	// RDM is reliable, and talks to any number of peers without visible connections (FI_EP_RDM).
	RDM = EndpointType(driver.RDM)
	// MSG is reliable, and is connected to one peer (FI_EP_MSG).
	MSG = EndpointType(driver.MSG)
	// DGRAM talks to any number of peers, and may lose or reorder messages (FI_EP_DGRAM).
	DGRAM = EndpointType(driver.DGRAM)
)

func (t EndpointType) String() string { return bitnames.Pick(t, "RDM", "MSG", "DGRAM") }

// Caps is a set of capabilities. In [Hints] they are demands. In an [Info] they are all that the
// provider has, and all can be used whether or not they were demanded.
type Caps uint64

// What a provider can do.
const (
	CapMsg          = Caps(driver.CapMsg)          // OpSend and OpRecv (FI_MSG)
	CapTagged       = Caps(driver.CapTagged)       // OpSendTagged and OpRecvTagged (FI_TAGGED)
	CapRMA          = Caps(driver.CapRMA)          // OpWrite and OpRead (FI_RMA)
	CapAtomic       = Caps(driver.CapAtomic)       // the three atomic kinds (FI_ATOMIC)
	CapDirectedRecv = Caps(driver.CapDirectedRecv) // receives from one peer (FI_DIRECTED_RECV)
	CapSource       = Caps(driver.CapSource)       // Entry.Source names any sender (FI_SOURCE)
	CapRemoteData   = Caps(driver.CapRemoteData)   // the RemoteData flag (FI_REMOTE_CQ_DATA)
	CapMultiRecv    = Caps(driver.CapMultiRecv)    // the MultiRecv flag (FI_MULTI_RECV)
	CapPeek         = Caps(driver.CapPeek)         // the Peek, Claim and Discard flags
	CapFence        = Caps(driver.CapFence)        // the Fence flag (FI_FENCE)
	CapRMAEvent     = Caps(driver.CapRMAEvent)     // counters on a region (FI_RMA_EVENT)
	CapRMAPieces    = Caps(driver.CapRMAPieces)    // Op.Pieces
	CapSharedRecv   = Caps(driver.CapSharedRecv)   // Domain.OpenRecvQueue (fi_srx_context)
	CapAllocRecv    = Caps(driver.CapAllocRecv)    // Op.MaxAlloc
	CapCancel       = Caps(driver.CapCancel)       // a posted receive can be withdrawn (fi_cancel)
	CapRemoteComm   = Caps(driver.CapRemoteComm)   // peers on other hosts (FI_REMOTE_COMM)
	CapTLS          = Caps(driver.CapTLS)          // DomainAttr.TLS
	CapDeviceMemory = Caps(driver.CapDeviceMemory) // Domain.RegisterDevice (FI_HMEM)
)

// What a provider promises. tcp, shm and verbs promise all of it; udp and the providers of C
// libfabric may not.
const (
	// CapReliable: messages arrive once, and match in the order sent.
	CapReliable = Caps(driver.CapReliable)
	// CapSendFirst: within the peer's credit a send completes before its receive is posted, and
	// the message holds up nothing else and outlives its connection.
	CapSendFirst = Caps(driver.CapSendFirst)
	// CapAckedClose: Close waits until peers have acknowledged all that was accepted.
	CapAckedClose = Caps(driver.CapAckedClose)
	// CapPeerFailure: a dead or silent peer fails what depends on it, raises an event, and is
	// dialled again by the next send.
	CapPeerFailure = Caps(driver.CapPeerFailure)
	// CapAccessErrors: a bad remote access completes with ErrAccess.
	CapAccessErrors = Caps(driver.CapAccessErrors)
	// CapTruncation: a truncated receive has its data and the full length, and the connection lasts.
	CapTruncation = Caps(driver.CapTruncation)
)

func (c Caps) String() string {
	return bitnames.Join(c, "Msg", "Tagged", "RMA", "Atomic", "DirectedRecv", "Source", "RemoteData", "MultiRecv",
		"Peek", "Fence", "RMAEvent", "RMAPieces", "SharedRecv", "AllocRecv", "Cancel", "RemoteComm", "TLS",
		"Reliable", "SendFirst", "AckedClose", "PeerFailure", "AccessErrors", "Truncation", "DeviceMemory")
}
