//go:build ofi && linux && cgo

//nolint:gocritic // cgo's own pointer checks compare 0 with 0
package libfabric

// #include "bridge.h"
import "C"

import (
	"math"
	"math/bits"
	"unsafe"
)

// EndpointType is enum fi_ep_type.
type EndpointType uint32

// The endpoint types.
const (
	RDM   EndpointType = C.FI_EP_RDM
	MSG   EndpointType = C.FI_EP_MSG
	DGRAM EndpointType = C.FI_EP_DGRAM
)

// Flags is the one space of bits that C uses for capabilities, access, operations and completions.
type Flags uint64

// The flags, each named after C's.
const (
	Msg              Flags = C.FI_MSG
	Tagged           Flags = C.FI_TAGGED
	RMA              Flags = C.FI_RMA
	Atomic           Flags = C.FI_ATOMIC
	DirectedRecv     Flags = C.FI_DIRECTED_RECV
	Source           Flags = C.FI_SOURCE
	RMAEvent         Flags = C.FI_RMA_EVENT
	Send             Flags = C.FI_SEND
	Recv             Flags = C.FI_RECV
	Read             Flags = C.FI_READ
	Write            Flags = C.FI_WRITE
	RemoteRead       Flags = C.FI_REMOTE_READ
	RemoteWrite      Flags = C.FI_REMOTE_WRITE
	RemoteData       Flags = C.FI_REMOTE_CQ_DATA
	Completion       Flags = C.FI_COMPLETION
	DeliveryComplete Flags = C.FI_DELIVERY_COMPLETE
	Peek             Flags = C.FI_PEEK
	Claim            Flags = C.FI_CLAIM
)

// Order is a set of guarantees about what takes effect after what.
type Order uint64

// The guarantees.
const (
	SendAfterSend   Order = C.FI_ORDER_SAS
	WriteAfterWrite Order = C.FI_ORDER_WAW
	AllAfterWrite   Order = C.FI_ORDER_SAW | C.FI_ORDER_RAW | C.FI_ORDER_WAW
)

// Query is the hints of fi_getinfo. It always offers the modes that provider ofi can hide.
type Query struct {
	Provider string
	Type     EndpointType
	Caps     Flags
	Order    Order
	// DataSize is the least remote data.
	DataSize int
	// OwnKeys leaves out FI_MR_PROV_KEY.
	OwnKeys bool
	// Node and Service name a destination, or with Local the source.
	Node, Service string
	Local         bool
}

// Attrs is what provider ofi needs to know of a fi_info.
type Attrs struct {
	Provider, Fabric, Domain string
	Source, Dest             []byte
	Caps                     Flags
	Order                    Order
	// UnusedTagBits are the high bits that the provider keeps for itself.
	UnusedTagBits uint64

	SocketAddresses bool
	// DataTakesReceive is FI_RX_CQ_DATA: a write with data uses up a posted receive.
	DataTakesReceive bool
	// These are the bits of mr_mode.
	RegisterLocal, VirtualAddresses, ProviderKeys, RegionPerEndpoint bool

	MaxMsgSize, KeySize, DataSize, MaxPieces, TxSize, RxSize int
	// These are the largest accesses that Order holds for.
	MaxWriteAfterWrite, MaxReadAfterWrite int
}

// Info is a fi_info, which must be freed.
type Info struct {
	Attrs
	// Spent says that an endpoint was made from it. If it is a request, that has taken the connection over.
	Spent bool
	c     *C.struct_fi_info
}

// GetInfo is fi_getinfo. It shows each result to keep, and returns the first that is kept, or nil.
func GetInfo(q Query, keep func(*Attrs) bool) (*Info, error) {
	hints := C.gf_dupinfo(nil)
	defer C.gf_freeinfo(hints)
	hints.caps = C.uint64_t(q.Caps)
	hints.mode = C.FI_CONTEXT | C.FI_CONTEXT2 | C.FI_RX_CQ_DATA
	hints.ep_attr._type = uint32(q.Type)
	hints.tx_attr.msg_order, hints.rx_attr.msg_order = C.uint64_t(q.Order), C.uint64_t(q.Order)
	hints.fabric_attr.prov_name = optional(q.Provider)
	hints.domain_attr.cq_data_size = C.size_t(q.DataSize)
	hints.domain_attr.threading = C.FI_THREAD_DOMAIN
	hints.domain_attr.data_progress = C.FI_PROGRESS_MANUAL
	hints.domain_attr.mr_mode = C.FI_MR_LOCAL | C.FI_MR_VIRT_ADDR | C.FI_MR_ALLOCATED | C.FI_MR_PROV_KEY | C.FI_MR_ENDPOINT
	if q.OwnKeys {
		hints.domain_attr.mr_mode &^= C.FI_MR_PROV_KEY
	}
	if q.Type != DGRAM {
		hints.domain_attr.resource_mgmt = C.FI_RM_ENABLED
	}
	node, service := optional(q.Node), optional(q.Service)
	defer C.free(unsafe.Pointer(node))
	defer C.free(unsafe.Pointer(service))
	var flags C.uint64_t
	if q.Local {
		flags = C.FI_SOURCE
	}

	var list *C.struct_fi_info
	if err := check("fi_getinfo", C.gf_getinfo(node, service, flags, hints, &list)); err != nil {
		return nil, err
	}
	defer C.gf_freeinfo(list)
	for c := list; c != nil; c = c.next {
		if attrs := describe(c); keep(&attrs) {
			return &Info{Attrs: attrs, c: C.gf_dupinfo(c)}, nil
		}
	}
	return nil, nil //nolint:nilnil // none was kept
}

func optional(s string) *C.char {
	if s == "" {
		return nil
	}
	return C.CString(s)
}

func describe(c *C.struct_fi_info) Attrs {
	size := func(n C.size_t) int { return int(min(n, math.MaxInt)) } // SIZE_MAX means no limit
	mr := c.domain_attr.mr_mode
	return Attrs{
		Provider: C.GoString(c.fabric_attr.prov_name), Fabric: C.GoString(c.fabric_attr.name), Domain: C.GoString(c.domain_attr.name),
		Source: bytesAt(c.src_addr, c.src_addrlen), Dest: bytesAt(c.dest_addr, c.dest_addrlen),
		Caps: Flags(c.caps), Order: Order(c.tx_attr.msg_order), UnusedTagBits: unusedBits(uint64(c.ep_attr.mem_tag_format)),

		SocketAddresses:  c.addr_format == C.FI_SOCKADDR || c.addr_format == C.FI_SOCKADDR_IN || c.addr_format == C.FI_SOCKADDR_IN6,
		DataTakesReceive: (c.mode|c.rx_attr.mode)&C.FI_RX_CQ_DATA != 0,

		RegisterLocal: mr&C.FI_MR_LOCAL != 0, VirtualAddresses: mr&C.FI_MR_VIRT_ADDR != 0,
		ProviderKeys: mr&C.FI_MR_PROV_KEY != 0, RegionPerEndpoint: mr&C.FI_MR_ENDPOINT != 0,

		MaxMsgSize: size(c.ep_attr.max_msg_size),
		KeySize:    int(c.domain_attr.mr_key_size), DataSize: int(c.domain_attr.cq_data_size),
		MaxPieces: min(size(c.tx_attr.rma_iov_limit), MaxPieces), TxSize: size(c.tx_attr.size), RxSize: size(c.rx_attr.size),
		MaxWriteAfterWrite: size(c.ep_attr.max_order_waw_size), MaxReadAfterWrite: size(c.ep_attr.max_order_raw_size),
	}
}

func unusedBits(tagFormat uint64) uint64 {
	if tagFormat == 0 {
		return 0
	}
	return ^uint64(0) << bits.Len64(tagFormat)
}

func bytesAt(p unsafe.Pointer, size C.size_t) []byte {
	if p == nil {
		return nil
	}
	return C.GoBytes(p, C.int(size))
}

// Between returns a copy of i with these addresses, either of which may be nil.
func (i *Info) Between(source, dest []byte) *Info {
	c := C.gf_dupinfo(i.c)
	replace(&c.src_addr, &c.src_addrlen, source)
	replace(&c.dest_addr, &c.dest_addrlen, dest)
	return &Info{Attrs: describe(c), c: c}
}

func replace(p *unsafe.Pointer, size *C.size_t, b []byte) {
	old := *p
	*p, *size = nil, C.size_t(len(b))
	if len(b) > 0 {
		*p = C.CBytes(b)
	}
	C.free(old)
}

// Free is fi_freeinfo. The Attrs stay valid.
func (i *Info) Free() {
	C.gf_freeinfo(i.c)
	i.c = nil
}
