package driver

// EndpointType is fabric.EndpointType.
type EndpointType uint8

// The endpoint types.
const (
	RDM EndpointType = iota
	MSG
	DGRAM
)

// Caps is fabric.Caps, which documents each.
type Caps uint64

// The capabilities.
const (
	CapMsg Caps = 1 << iota
	CapTagged
	CapRMA
	CapAtomic
	CapDirectedRecv
	CapSource
	CapRemoteData
	CapMultiRecv
	CapPeek
	CapFence
	CapRMAEvent
	CapRMAPieces
	CapSharedRecv
	CapAllocRecv
	CapCancel
	CapRemoteComm
	CapTLS
	CapReliable
	CapSendFirst
	CapAckedClose
	CapPeerFailure
	CapAccessErrors
	CapTruncation
	CapDeviceMemory
)

// Hints is fabric.Hints, trimmed, and aimed at one provider.
type Hints struct {
	Variant string // what followed the colon in "ofi:efa", in lower case
	Type    EndpointType
	Caps    Caps
	Domain  string
	Source  string
	Dest    string
}

// Info is fabric.Info, which documents each field.
type Info struct {
	Provider, Fabric, Domain string
	Source, Dest             string
	Type                     EndpointType
	Caps                     Caps
	Limits
}

// Limits are the numbers in an Info.
type Limits struct {
	InjectSize     int
	MaxMsgSize     int
	MaxPrivateData int
	MaxAtomicSize  int
	MaxPieces      int
	RemoteDataSize int
}
