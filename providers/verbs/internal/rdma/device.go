//go:build verbs && cgo && linux

package rdma

/*
#cgo LDFLAGS: -lrdmacm -libverbs
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

// These two are macros, which cgo cannot call.
static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	return ibv_query_port(context, port, attr);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, uintptr_t addr, size_t len, unsigned access)
{
	return ibv_reg_mr(pd, (void *)addr, len, access);
}
*/
import "C"

import (
	"runtime"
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
	return syscall.SetNonblock(d.FD(), true)
}

// FD is readable when a completion queue that was armed has an entry.
func (d *Domain) FD() int { return int(d.channel.fd) }

// Close fails with EBUSY if anything that was made in d is still open.
func (d *Domain) Close() (err error) {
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

	mr  *C.struct_ibv_mr
	pin runtime.Pinner
}

// Register registers b, which is not empty.
func (d *Domain) Register(b []byte, access Access) (*Registration, error) {
	r := new(Registration)
	r.pin.Pin(&b[0])
	mr, err := C.reg_mr(d.pd, C.uintptr_t(Address(b)), C.size_t(len(b)), C.unsigned(access))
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

// Address returns where b starts, as the device counts.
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
