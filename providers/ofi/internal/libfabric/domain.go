//go:build ofi && linux && cgo

//nolint:gocritic // cgo's own pointer checks compare 0 with 0
package libfabric

// #include "bridge.h"
import "C"

import (
	"errors"
	"unsafe"
)

// Fabric is a fid_fabric.
type Fabric struct{ c *C.struct_fid_fabric }

// OpenFabric is fi_fabric.
func OpenFabric(info *Info) (*Fabric, error) {
	f := new(Fabric)
	return f, check("fi_fabric", C.gf_fabric(info.c, &f.c))
}

// Close is fi_close.
func (f *Fabric) Close() error { return closeFID(&f.c.fid) }

func closeFID(fid *C.struct_fid) error { return check("fi_close", C.fi_close(fid)) }

// Waitable is the wait object of a queue.
type Waitable struct {
	// FD is readable when the queue should be read, after TryWait has allowed sleeping. It is -1 if the
	// provider has no wait object.
	FD     int
	fabric *C.struct_fid_fabric
	fid    *C.struct_fid
}

func (f *Fabric) waitable(fid *C.struct_fid, hasFD bool) Waitable {
	fd := C.int(-1)
	if hasFD && C.fi_control(fid, C.FI_GETWAIT, unsafe.Pointer(&fd)) != 0 {
		fd = -1
	}
	return Waitable{int(fd), f.c, fid}
}

// TryWait is fi_trywait: it reports whether the caller may sleep. If that fails, it gives up the FD.
func (w *Waitable) TryWait() bool {
	if w.FD < 0 {
		return true
	}
	result := C.gf_trywait(w.fabric, w.fid)
	if result != 0 && result != -C.FI_EAGAIN {
		w.FD = -1
	}
	return result == 0
}

// Domain is a fid_domain.
type Domain struct {
	fabric *Fabric
	c      *C.struct_fid_domain
}

// OpenDomain is fi_domain.
func (f *Fabric) OpenDomain(info *Info) (*Domain, error) {
	var c *C.struct_fid_domain
	err := check("fi_domain", C.gf_domain(f.c, info.c, &c))
	return &Domain{f, c}, err
}

// Close is fi_close.
func (d *Domain) Close() error { return closeFID(&d.c.fid) }

// Address returns where mem starts.
func Address(mem []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mem))) }

// Region is a fid_mr.
type Region struct {
	c    *C.struct_fid_mr
	desc unsafe.Pointer
}

// Register is fi_mr_reg, of pinned memory. It binds the region to ep, unless that is nil.
func (d *Domain) Register(mem []byte, access Flags, key uint64, ep *Endpoint) (Region, error) {
	var c *C.struct_fid_mr
	err := check("fi_mr_reg", C.fi_mr_reg(d.c, unsafe.Pointer(&mem[0]), C.size_t(len(mem)), C.uint64_t(access), 0, C.uint64_t(key), 0, &c, nil))
	if err != nil {
		return Region{}, err
	}
	if ep != nil {
		if err = check("fi_mr_bind", C.fi_mr_bind(c, &ep.c.fid, 0)); err == nil {
			err = check("fi_mr_enable", C.fi_mr_enable(c))
		}
		if err != nil {
			return Region{}, errors.Join(err, closeFID(&c.fid))
		}
	}
	return Region{c, C.fi_mr_desc(c)}, nil
}

// Key is fi_mr_key.
func (r Region) Key() uint64 { return uint64(C.fi_mr_key(r.c)) }

// Close is fi_close. It does nothing to a Region that is zero or closed.
func (r *Region) Close() error {
	c := r.c
	if c == nil {
		return nil
	}
	*r = Region{}
	return closeFID(&c.fid)
}
