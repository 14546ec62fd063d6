//go:build verbs && cgo && linux

package rdma

/*
#cgo LDFLAGS: -lrdmacm -libverbs
#include <stdlib.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

// Otherwise nothing of a device that was removed can be destroyed. Adding a variable is safe only before there are threads.
__attribute__((constructor)) static void set_defaults(void) { setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0); }

// These two are macros, which cgo cannot call.
static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	return ibv_query_port(context, port, attr);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, uintptr_t addr, size_t len, uint64_t iova, unsigned access)
{
	return ibv_reg_mr_iova(pd, (void *)addr, len, iova, access);
}
*/
import "C"

import (
	"cmp"
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// Device describes an adapter.
type Device struct {
	Name  string
	IWARP bool
	Ports []Port // the first is port 1

	MaxWork        int // requests in one queue of a queue pair
	MaxCompletions int
	MaxShared      int // requests in a shared receive queue; 0 if there are none
	MaxReadsIn     int
	MaxReadsOut    int
	MaxRegion      uint64
}

// Port describes one of an adapter's ports.
type Port struct {
	State      string
	Active     bool
	InfiniBand bool
	MaxMessage uint32
}

// Devices describes the adapters that this process can open. librdmacm keeps each open from then on.
func Devices() ([]Device, error) {
	list, err := contexts()
	if err != nil {
		return nil, err
	}
	defer C.rdma_free_devices(unsafe.SliceData(list))
	var all []Device
	for _, context := range list {
		// One that has just gone away must not hide the others.
		if d, err := describe(context); err == nil {
			all = append(all, d)
		}
	}
	return all, nil
}

func contexts() ([]*C.struct_ibv_context, error) {
	var n C.int
	list, err := C.rdma_get_devices(&n)
	if list == nil {
		return nil, failure(err)
	}
	return unsafe.Slice(list, n+1)[:n], nil // a null ends it
}

func nameOf(context *C.struct_ibv_context) string {
	return C.GoString(C.ibv_get_device_name(context.device))
}

func describe(context *C.struct_ibv_context) (Device, error) {
	var attr C.struct_ibv_device_attr
	if err := status(C.ibv_query_device(context, &attr)); err != nil {
		return Device{}, err
	}
	d := Device{
		Name: nameOf(context), IWARP: context.device.transport_type == C.IBV_TRANSPORT_IWARP,
		MaxWork: int(attr.max_qp_wr), MaxCompletions: int(attr.max_cqe), MaxRegion: uint64(attr.max_mr_size),
		MaxReadsIn: int(attr.max_qp_rd_atom), MaxReadsOut: int(attr.max_qp_init_rd_atom),
	}
	if attr.max_srq > 0 {
		d.MaxShared = int(attr.max_srq_wr)
	}
	for i := range attr.phys_port_cnt {
		var port C.struct_ibv_port_attr
		if err := status(C.query_port(context, i+1, &port)); err != nil {
			return Device{}, err
		}
		d.Ports = append(d.Ports, Port{
			State: C.GoString(C.ibv_port_state_str(port.state)), Active: port.state == C.IBV_PORT_ACTIVE,
			InfiniBand: !d.IWARP && port.link_layer != C.IBV_LINK_LAYER_ETHERNET, MaxMessage: uint32(port.max_msg_sz),
		})
	}
	return d, nil
}

// Domain is a protection domain, and the channel that tells of its completions.
type Domain struct {
	Device
	held    []*C.struct_ibv_context // keeps the context open if the device is unplugged
	pd      *C.struct_ibv_pd
	channel *C.struct_ibv_comp_channel
	// health is a context of the domain's own. Each gets the events of the device and its ports, whereas
	// those of librdmacm's go to whichever of its users reads first.
	health *C.struct_ibv_context
}

// Open opens a domain on the named device.
func Open(name string) (*Domain, error) {
	list, err := contexts()
	if err != nil {
		return nil, err
	}
	d := &Domain{held: list}
	err = syscall.ENODEV
	for _, context := range list {
		if nameOf(context) == name {
			err = d.open(context)
			break
		}
	}
	if err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Domain) open(context *C.struct_ibv_context) (err error) {
	if d.Device, err = describe(context); err != nil {
		return err
	}
	if d.pd, err = C.ibv_alloc_pd(context); d.pd == nil {
		return failure(err)
	}
	if d.channel, err = C.ibv_create_comp_channel(context); d.channel == nil {
		return failure(err)
	}
	if d.health, err = C.ibv_open_device(context.device); d.health == nil {
		return failure(err)
	}
	return cmp.Or(syscall.SetNonblock(d.FD(), true), syscall.SetNonblock(d.HealthFD(), true))
}

// HealthFD is readable when NextChange has one.
func (d *Domain) HealthFD() int { return int(d.health.async_fd) }

// Change is enum ibv_event_type.
type Change uint32

// The changes that matter to connections.
const (
	DeviceFailed Change = C.IBV_EVENT_DEVICE_FATAL
	PortDown     Change = C.IBV_EVENT_PORT_ERR
	PortUp       Change = C.IBV_EVENT_PORT_ACTIVE
)

// NextChange returns an asynchronous event that has been acknowledged, or EAGAIN.
func (d *Domain) NextChange() (change Change, port int, err error) {
	var e C.struct_ibv_async_event
	if code, err := C.ibv_get_async_event(d.health, &e); code != 0 {
		return 0, 0, failure(err)
	}
	C.ibv_ack_async_event(&e)
	return Change(e.event_type), int(*(*C.int)(unsafe.Pointer(&e.element))), nil
}

// FD is readable when a completion queue that was armed has an entry.
func (d *Domain) FD() int { return int(d.channel.fd) }

// Close fails with EBUSY if anything that was made in d is still open.
func (d *Domain) Close() (err error) {
	if d.health != nil {
		C.ibv_close_device(d.health)
	}
	if d.channel != nil {
		err = status(C.ibv_destroy_comp_channel(d.channel))
	}
	if d.pd != nil && err == nil {
		err = status(C.ibv_dealloc_pd(d.pd))
	}
	C.rdma_free_devices(unsafe.SliceData(d.held))
	return err
}

// Access says what a registration allows besides local reading.
type Access uint32

// The kinds of access. RemoteWrite needs LocalWrite.
const (
	LocalWrite  Access = C.IBV_ACCESS_LOCAL_WRITE
	RemoteWrite Access = C.IBV_ACCESS_REMOTE_WRITE
	RemoteRead  Access = C.IBV_ACCESS_REMOTE_READ
)

// Registration is memory that the device can reach. If it is Go's, it is pinned until Close.
type Registration struct {
	LocalKey, RemoteKey uint32

	shift uint64 // from the process's addresses to the device's
	mr    *C.struct_ibv_mr
	pin   runtime.Pinner
}

// Register registers b, which is not empty, at its own Address.
func (d *Domain) Register(b []byte, access Access) (*Registration, error) {
	return d.register(b, Address(b), access)
}

// spentAddresses counts those that RegisterApart has given out.
var spentAddresses atomic.Uint64

// RegisterApart registers b at device addresses that the process has never used. mlx5 gives the key of a closed
// registration to the next, and memory is reused too, so nothing else stops a stale access.
func (d *Domain) RegisterApart(b []byte, access Access) (*Registration, error) {
	// The two addresses must agree within a page, which may be a huge one. The first is above all of a process's own.
	const page, first = 2 << 20, 1 << 57
	span := (uint64(len(b))/page + 2) * page
	return d.register(b, first+spentAddresses.Add(span)-span+Address(b)%page, access)
}

// Locate returns the device's address of b, which lies in r.
func (r *Registration) Locate(b []byte) uint64 { return Address(b) + r.shift }

func (d *Domain) register(b []byte, at uint64, access Access) (*Registration, error) {
	r := &Registration{shift: at - Address(b)}
	r.pin.Pin(&b[0])
	mr, err := C.reg_mr(d.pd, C.uintptr_t(Address(b)), C.size_t(len(b)), C.uint64_t(at), C.unsigned(access))
	if mr == nil {
		r.pin.Unpin()
		return nil, failure(err)
	}
	r.mr, r.LocalKey, r.RemoteKey = mr, uint32(mr.lkey), uint32(mr.rkey)
	return r, nil
}

// Close ends the device's access.
func (r *Registration) Close() error {
	defer r.pin.Unpin()
	return status(C.ibv_dereg_mr(r.mr))
}

// Address returns where b starts in the process.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// status converts the result of a call that returns an errno. Some drivers negate it.
func status(code C.int) error {
	if code == 0 {
		return nil
	}
	return syscall.Errno(max(code, -code))
}

// failure is the errno of a call that has failed, and may not have set one.
func failure(errno error) error {
	if errno == nil {
		return syscall.EIO
	}
	return errno
}
