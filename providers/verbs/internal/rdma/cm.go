//go:build verbs && cgo && linux

//nolint:gocritic // it takes the pointer checks that cgo writes for mistakes
package rdma

/*
#include <rdma/rdma_cma.h>

// The private data is an argument, since Go may not pass a structure that points to Go's memory.
static int handshake(struct rdma_cm_id *id, int dials, const void *data, uint8_t len, uint8_t reads_in, uint8_t reads_out)
{
	// 7 is the most retries, and for "receiver not ready" it means without end.
	struct rdma_conn_param param = {
		.private_data = data, .private_data_len = len,
		.responder_resources = reads_in, .initiator_depth = reads_out,
		.flow_control = 1, .retry_count = 7, .rnr_retry_count = 7,
	};
	return dials ? rdma_connect(id, &param) : rdma_accept(id, &param);
}
*/
import "C"

import (
	"errors"
	"net/netip"
	"syscall"
	"time"
	"unsafe"

	"github.com/go-ofi/gofabric/internal/netaddr"
)

// ID is an rdma_cm identifier, the counterpart of a socket. Each has an event channel of its own,
// so whoever owns the ID is the only reader of its events.
type ID struct{ id *C.struct_rdma_cm_id }

// NewID returns an ID in the port space of reliable connections.
func NewID() (*ID, error) {
	channel, err := newChannel()
	if err != nil {
		return nil, err
	}
	var id *C.struct_rdma_cm_id
	if code, err := C.rdma_create_id(channel, &id, nil, C.RDMA_PS_TCP); code != 0 {
		C.rdma_destroy_event_channel(channel)
		return nil, failure(err)
	}
	return &ID{id}, nil
}

func newChannel() (*C.struct_rdma_event_channel, error) {
	channel, err := C.rdma_create_event_channel()
	if channel == nil {
		return nil, failure(err)
	}
	if err := syscall.SetNonblock(int(channel.fd), true); err != nil {
		C.rdma_destroy_event_channel(channel)
		return nil, err
	}
	return channel, nil
}

// Close destroys the ID and its queue pair. A peer that is connected or waiting is told.
func (i *ID) Close() {
	channel := i.id.channel
	if i.id.qp != nil {
		C.rdma_destroy_qp(i.id)
	}
	C.rdma_destroy_id(i.id) // it would wait for events to be acknowledged, but NextEvent leaves none
	C.rdma_destroy_event_channel(channel)
	i.id = nil
}

// FD is readable when there is an event.
func (i *ID) FD() int { return int(i.id.channel.fd) }

// Device names the device that the ID is bound to, or is "".
func (i *ID) Device() string {
	if i.id.verbs == nil {
		return ""
	}
	return nameOf(i.id.verbs)
}

// Port is the number of the device's port, from 1.
func (i *ID) Port() int { return int(i.id.port_num) }

// Local returns this end's address.
func (i *ID) Local() netip.AddrPort { return fromSockaddr(C.rdma_get_local_addr(i.id)) }

// Remote returns the other end's address.
func (i *ID) Remote() netip.AddrPort { return fromSockaddr(C.rdma_get_peer_addr(i.id)) }

// Bind takes a local address, and with it the device that has that address.
func (i *ID) Bind(a netip.AddrPort) error {
	code, err := C.rdma_bind_addr(i.id, sockaddr(a))
	return result(code, err)
}

// SetTOS sets the type of service, before a route is resolved or the ID listens.
func (i *ID) SetTOS(tos int) error { return i.setOption(C.RDMA_OPTION_ID_TOS, tos) }

// SetAckTimeout sets the wait before a resend, in ibv_modify_qp's code, before the handshake.
func (i *ID) SetAckTimeout(code int) error { return i.setOption(C.RDMA_OPTION_ID_ACK_TIMEOUT, code) }

func (i *ID) setOption(name C.int, value int) error {
	v := C.uint8_t(value)
	code, err := C.rdma_set_option(i.id, C.RDMA_OPTION_ID, name, unsafe.Pointer(&v), 1)
	return result(code, err)
}

// Listen starts ConnectRequest events.
func (i *ID) Listen(backlog int) error {
	code, err := C.rdma_listen(i.id, C.int(backlog))
	return result(code, err)
}

// ResolveAddress leads to AddressResolved.
func (i *ID) ResolveAddress(peer netip.AddrPort, limit time.Duration) error {
	code, err := C.rdma_resolve_addr(i.id, nil, sockaddr(peer), milliseconds(limit))
	return result(code, err)
}

// ResolveRoute leads to RouteResolved.
func (i *ID) ResolveRoute(limit time.Duration) error {
	code, err := C.rdma_resolve_route(i.id, milliseconds(limit))
	return result(code, err)
}

func milliseconds(d time.Duration) C.int {
	return C.int(min(max(d, time.Millisecond), time.Hour).Milliseconds())
}

// QueuePairAttr sizes a queue pair. It has either Shared or Receives.
type QueuePairAttr struct {
	Completions             *CompletionQueue
	Shared                  *SharedQueue
	Sends, Receives, Inline int
}

// NewQueuePair gives the ID its queue pair, in a domain of the ID's device.
func (i *ID) NewQueuePair(d *Domain, a QueuePairAttr) (*QueuePair, error) {
	attr := C.struct_ibv_qp_init_attr{
		send_cq: a.Completions.cq, recv_cq: a.Completions.cq, qp_type: C.IBV_QPT_RC,
		cap: C.struct_ibv_qp_cap{max_send_wr: C.uint32_t(a.Sends), max_send_sge: 1, max_inline_data: C.uint32_t(a.Inline)},
	}
	if a.Shared != nil {
		attr.srq = a.Shared.srq
	} else {
		attr.cap.max_recv_wr, attr.cap.max_recv_sge = C.uint32_t(a.Receives), 1
	}
	if code, err := C.rdma_create_qp(i.id, d.pd, &attr); code != 0 {
		return nil, failure(err)
	}
	return &QueuePair{Number: uint32(i.id.qp.qp_num), MaxInline: min(a.Inline, int(attr.cap.max_inline_data)), qp: i.id.qp}, nil
}

// Terms are one end's half of a handshake.
type Terms struct {
	Data []byte // it arrives padded with zeros
	// The RDMA reads that may be under way towards this end, and from it. In an Event they are the most
	// that the peer's terms allow this end.
	ReadsIn, ReadsOut int
}

// Connect leads to Established or Rejected.
func (i *ID) Connect(t Terms) error { return i.handshake(1, t) }

// Accept answers a ConnectRequest.
func (i *ID) Accept(t Terms) error { return i.handshake(0, t) }

func (i *ID) handshake(dials C.int, t Terms) error {
	code, err := C.handshake(i.id, dials, unsafe.Pointer(unsafe.SliceData(t.Data)), C.uint8_t(len(t.Data)),
		C.uint8_t(t.ReadsIn), C.uint8_t(t.ReadsOut))
	return result(code, err)
}

// Reject answers a ConnectRequest.
func (i *ID) Reject(data []byte) error {
	code, err := C.rdma_reject(i.id, unsafe.Pointer(unsafe.SliceData(data)), C.uint8_t(len(data)))
	return result(code, err)
}

// Disconnect tells the peer, and flushes the queue pair even if there is no peer left to tell.
func (i *ID) Disconnect() { C.rdma_disconnect(i.id) }

// EventKind is enum rdma_cm_event_type.
type EventKind uint32

// The kinds of event.
const (
	AddressResolved EventKind = C.RDMA_CM_EVENT_ADDR_RESOLVED
	AddressError    EventKind = C.RDMA_CM_EVENT_ADDR_ERROR
	RouteResolved   EventKind = C.RDMA_CM_EVENT_ROUTE_RESOLVED
	RouteError      EventKind = C.RDMA_CM_EVENT_ROUTE_ERROR
	ConnectRequest  EventKind = C.RDMA_CM_EVENT_CONNECT_REQUEST
	ConnectError    EventKind = C.RDMA_CM_EVENT_CONNECT_ERROR
	Unreachable     EventKind = C.RDMA_CM_EVENT_UNREACHABLE
	Rejected        EventKind = C.RDMA_CM_EVENT_REJECTED
	Established     EventKind = C.RDMA_CM_EVENT_ESTABLISHED
	Disconnected    EventKind = C.RDMA_CM_EVENT_DISCONNECTED
	DeviceRemoved   EventKind = C.RDMA_CM_EVENT_DEVICE_REMOVAL
	AddressChanged  EventKind = C.RDMA_CM_EVENT_ADDR_CHANGE
	TimeWaitOver    EventKind = C.RDMA_CM_EVENT_TIMEWAIT_EXIT
)

func (k EventKind) String() string { return C.GoString(C.rdma_event_str(uint32(k))) }

// Event is what has happened to an ID.
type Event struct {
	Kind EventKind
	// Status is a negated errno, or else InfiniBand's reason for a rejection.
	Status int
	Terms
	// Dialler is the new ID of a ConnectRequest, which the caller is to close.
	Dialler *ID
}

// NextEvent returns an event that has been acknowledged, or EAGAIN.
func (i *ID) NextEvent() (Event, error) {
	var raw *C.struct_rdma_cm_event
	code, err := C.rdma_get_cm_event(i.id.channel, &raw)
	for code != 0 && errors.Is(err, syscall.EINTR) {
		code, err = C.rdma_get_cm_event(i.id.channel, &raw)
	}
	if code != 0 {
		return Event{}, failure(err)
	}
	param := (*C.struct_rdma_conn_param)(unsafe.Pointer(&raw.param))
	e := Event{Kind: EventKind(raw.event), Status: int(raw.status)}
	e.ReadsIn, e.ReadsOut = int(param.responder_resources), int(param.initiator_depth)
	if param.private_data != nil {
		e.Data = C.GoBytes(param.private_data, C.int(param.private_data_len))
	}
	id := raw.id
	C.rdma_ack_cm_event(raw)
	if e.Kind != ConnectRequest {
		return e, nil
	}
	e.Dialler, err = separate(id)
	return e, err
}

// separate moves a request's ID off its listener's channel, or else destroys it.
func separate(id *C.struct_rdma_cm_id) (*ID, error) {
	channel, err := newChannel()
	if err == nil {
		code, errno := C.rdma_migrate_id(id, channel)
		if code == 0 {
			return &ID{id}, nil
		}
		err = failure(errno)
		C.rdma_destroy_event_channel(channel)
	}
	C.rdma_destroy_id(id)
	return nil, err
}

// result converts that of a call which returns -1 and sets errno.
func result(code C.int, errno error) error {
	if code == 0 {
		return nil
	}
	return failure(errno)
}

const anyScheme = "rdma"

func sockaddr(a netip.AddrPort) *C.struct_sockaddr {
	storage := new(C.struct_sockaddr_storage)
	raw, _ := netaddr.Raw(anyScheme, netaddr.Format(anyScheme, a)) // without it the family is 0, which C refuses
	copy(unsafe.Slice((*byte)(unsafe.Pointer(storage)), C.sizeof_struct_sockaddr_storage), raw)
	return (*C.struct_sockaddr)(unsafe.Pointer(storage))
}

// fromSockaddr returns an address that is not valid for any family but the two of IP.
func fromSockaddr(sa *C.struct_sockaddr) netip.AddrPort {
	name, _ := netaddr.FromRaw(anyScheme, unsafe.Slice((*byte)(unsafe.Pointer(sa)), C.sizeof_struct_sockaddr_in6))
	a, _ := netaddr.Parse(anyScheme, name)
	return a
}
