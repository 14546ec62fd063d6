//go:build ofi && linux && cgo

//nolint:gocritic // cgo's own pointer checks compare 0 with 0
package libfabric

// #include "bridge.h"
import "C"

import (
	"cmp"
	"errors"
	"unsafe"
)

// maxNameSize is more than any provider's addresses take. Those of shm come close.
const maxNameSize = 512

// Addr is fi_addr_t.
type Addr uint64

// NoAddr is both FI_ADDR_UNSPEC and FI_ADDR_NOTAVAIL.
const NoAddr = ^Addr(0)

// Endpoint is a fid_ep with a completion queue of its own, and unless it is connected an address vector.
type Endpoint struct {
	Waitable
	c      *C.struct_fid_ep
	cq     *C.struct_fid_cq
	av     *C.struct_fid_av
	served *C.struct_fid_cntr // see Served
	path   *C.struct_gf_path
}

// OpenEndpoint opens, binds and enables an endpoint. A connected one needs events, and the others nil.
// Without sleeps, it gets no wait object.
func (d *Domain) OpenEndpoint(info *Info, events *EventQueue, sleeps bool) (*Endpoint, error) {
	e := &Endpoint{path: (*C.struct_gf_path)(C.calloc(1, C.sizeof_struct_gf_path))}
	if events == nil && info.Caps&Source != 0 {
		e.path.with_sources = 1
	}
	err := e.openCQ(d, info, sleeps)
	if err == nil {
		var c *C.struct_fid_ep
		if err = check("fi_endpoint", C.gf_endpoint(d.c, info.c, &c)); err == nil {
			e.c, info.Spent = c, true
			err = e.bind(d, events)
		}
	}
	if err == nil && info.Caps&RMAEvent != 0 && e.FD < 0 {
		err = e.countServed(d)
	}
	if err == nil {
		err = check("fi_enable", C.gf_enable(e.c))
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	e.path.ep, e.path.cq = e.c, e.cq
	return e, nil
}

func (e *Endpoint) openCQ(d *Domain, info *Info, sleeps bool) error {
	// A hardware queue must hold all that can be posted. Those with larger depths are software, and grow.
	const largest = 1 << 14
	size := min(min(info.TxSize, largest)+min(info.RxSize, largest), largest)
	attr := C.struct_fi_cq_attr{size: C.size_t(size), format: C.FI_CQ_FORMAT_TAGGED, wait_obj: C.FI_WAIT_FD}
	if info.Caps&Tagged == 0 { // a provider without tags may lack their format, as verbs does in 1.17
		attr.format, e.path.batch.untagged = C.FI_CQ_FORMAT_DATA, 1
	}
	var cq *C.struct_fid_cq
	hasFD := sleeps && C.fi_cq_open(d.c, &attr, &cq, nil) == 0
	if !hasFD {
		attr.wait_obj = C.FI_WAIT_NONE
		if err := check("fi_cq_open", C.fi_cq_open(d.c, &attr, &cq, nil)); err != nil {
			return err
		}
	}
	e.cq, e.Waitable = cq, d.fabric.waitable(&cq.fid, hasFD)
	return nil
}

func (e *Endpoint) bind(d *Domain, events *EventQueue) error {
	var other *C.struct_fid
	if events != nil {
		other = &events.c.fid
	} else {
		var av *C.struct_fid_av
		if err := check("fi_av_open", C.fi_av_open(d.c, &C.struct_fi_av_attr{_type: C.FI_AV_TABLE}, &av, nil)); err != nil {
			return err
		}
		e.av, other = av, &av.fid
	}
	if err := check("fi_ep_bind", C.fi_ep_bind(e.c, other, 0)); err != nil {
		return err
	}
	return check("fi_ep_bind", C.fi_ep_bind(e.c, &e.cq.fid, C.FI_TRANSMIT|C.FI_RECV))
}

func (e *Endpoint) countServed(d *Domain) error {
	var counter *C.struct_fid_cntr
	attr := C.struct_fi_cntr_attr{events: C.FI_CNTR_EVENTS_COMP, wait_obj: C.FI_WAIT_NONE}
	if err := check("fi_cntr_open", C.fi_cntr_open(d.c, &attr, &counter, nil)); err != nil {
		return err
	}
	e.served = counter
	return check("fi_ep_bind", C.fi_ep_bind(e.c, &counter.fid, C.FI_REMOTE_READ|C.FI_REMOTE_WRITE))
}

// Served counts peers' accesses, if the endpoint has RMAEvent and no wait object. Nothing else shows that it is busy.
func (e *Endpoint) Served() uint64 {
	if e.served == nil {
		return 0
	}
	return uint64(C.fi_cntr_read(e.served))
}

// Close drops what is pending without completions, and lets go of its memory.
func (e *Endpoint) Close() (err error) {
	if e.c != nil {
		err = closeFID(&e.c.fid)
	}
	if e.served != nil {
		err = cmp.Or(err, closeFID(&e.served.fid))
	}
	if e.av != nil {
		err = cmp.Or(err, closeFID(&e.av.fid))
	}
	if e.cq != nil {
		err = cmp.Or(err, closeFID(&e.cq.fid))
	}
	path := e.path
	*e = Endpoint{}
	C.free(unsafe.Pointer(path))
	return err
}

// Name is fi_getname.
func (e *Endpoint) Name() ([]byte, error) { return nameOf(&e.c.fid) }

func nameOf(fid *C.struct_fid) ([]byte, error) {
	name, size := make([]byte, maxNameSize), C.size_t(maxNameSize)
	err := check("fi_getname", C.fi_getname(fid, unsafe.Pointer(&name[0]), &size))
	return name[:min(size, maxNameSize)], err
}

// Insert is fi_av_insert.
func (e *Endpoint) Insert(name []byte) (Addr, error) {
	// C takes the length from the format, not from us.
	padded := make([]byte, maxNameSize+1)
	copy(padded[:maxNameSize], name)
	a := C.fi_addr_t(NoAddr)
	result := C.fi_av_insert(e.av, unsafe.Pointer(&padded[0]), 1, &a, 0, nil)
	if result == 0 {
		result = -C.FI_EADDRNOTAVAIL
	}
	return Addr(a), check("fi_av_insert", result)
}

// Remove is fi_av_remove.
func (e *Endpoint) Remove(a Addr) error {
	c := C.fi_addr_t(a)
	return check("fi_av_remove", C.fi_av_remove(e.av, &c, 1, 0))
}

// Cancel is fi_cancel. Only the operation's completion says whether it worked.
func (e *Endpoint) Cancel(c Context) { C.fi_cancel(&e.c.fid, c.p) }
