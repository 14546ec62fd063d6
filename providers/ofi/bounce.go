//go:build ofi && linux && cgo

package ofi

import (
	"errors"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// Where C takes only registered memory (FI_MR_LOCAL), a small buffer is copied and a large one is
// registered for its one operation. There is no cache, since Go frees pages without telling anybody.
const (
	bounceSize     = 8 << 10
	bouncesPerSlab = 16
	// cheapCopy is the size up to which a copy costs less than a pin, so that other providers get one too.
	cheapCopy = 2 << 10
	// cheapSlabs bounds the memory of those copies, since each takes a whole buffer, and slabs stay with their endpoint.
	cheapSlabs = 16

	outgoing = libfabric.Send | libfabric.Write
	incoming = libfabric.Recv | libfabric.Read
)

type bounceBuffer struct {
	mem    []byte
	region libfabric.Region
}

// bounces is an endpoint's buffers, which are registered if C demands that.
type bounces struct {
	slabs []bounceBuffer
	free  []*bounceBuffer
}

func (b *bounces) plentiful() bool { return len(b.free) > 0 || len(b.slabs) < cheapSlabs }

func (b *bounces) take(e *endpoint) (*bounceBuffer, error) {
	if len(b.free) == 0 {
		mem, err := mapMemory(bounceSize * bouncesPerSlab)
		if err != nil {
			return nil, err
		}
		var region libfabric.Region
		if e.domain.attrs.RegisterLocal {
			region, err = e.domain.register(mem, outgoing|incoming, 0, e)
		}
		if err != nil {
			return nil, errors.Join(err, unmapMemory(mem))
		}
		b.slabs = append(b.slabs, bounceBuffer{mem, region})
		for i := range bouncesPerSlab {
			b.free = append(b.free, &bounceBuffer{mem[i*bounceSize:][:bounceSize], region})
		}
	}
	buffer := b.free[len(b.free)-1]
	b.free = b.free[:len(b.free)-1]
	return buffer, nil
}

// deregister and unmap are apart, since C may want its endpoint closed between them.
func (b *bounces) deregister() (err error) {
	for i := range b.slabs {
		err = errors.Join(err, b.slabs[i].region.Close())
	}
	return err
}

func (b *bounces) unmap() (err error) {
	for _, slab := range b.slabs {
		err = errors.Join(err, unmapMemory(slab.mem))
	}
	*b = bounces{}
	return err
}

var nowhere [1]byte

// expose makes the operation's memory fit to be kept by C.
func (o *operation) expose() (err error) {
	mem, r, d := o.memory(), &o.request, o.ep.domain
	switch {
	case o.exposed, o.request.Flags&libfabric.Peek != 0:
		return nil
	case len(mem) > 0:
	case d.attrs.RegisterLocal || o.kind() == driver.OpRecvTagged:
		// Even an empty transfer names memory: verbs reads its descriptor, and tcp would go on filling a
		// buffer that it has freed.
		mem = nowhere[:]
	default:
		return nil
	}
	o.exposed, r.Memory = true, mem
	if !d.attrs.RegisterLocal {
		if len(mem) > cheapCopy || o.landsLate() || !o.ep.bounces.plentiful() {
			o.pin.Pin(&mem[0])
			return nil
		}
	} else if within := d.regionAround(mem, o.ep); within != nil {
		r.Region = within.c
		return nil
	}
	if len(mem) <= bounceSize {
		if err = o.takeBounce(len(mem)); err != nil {
			return err
		}
		if !o.fills() || o.kind() >= driver.OpAtomic {
			copy(r.Memory, mem)
		}
		return nil
	}
	access := outgoing // alone, it suits read-only memory too
	if o.fills() {
		access |= incoming
	}
	o.pin.Pin(&mem[0])
	r.Region, err = d.register(mem, access, 0, o.ep)
	o.ownRegion = err == nil
	return err
}

func (o *operation) takeBounce(size int) (err error) {
	if o.bounce, err = o.ep.bounces.take(o.ep); err == nil {
		o.request.Memory, o.request.Region = o.bounce.mem[:size], o.bounce.region
	}
	return err
}

// conceal undoes expose, once C has let go.
func (o *operation) conceal() {
	if !o.exposed {
		return
	}
	o.deregister()
	if o.bounce != nil {
		o.ep.bounces.free = append(o.ep.bounces.free, o.bounce)
	} else {
		o.pin.Unpin()
	}
	o.exposed, o.bounce, o.request.Memory, o.request.Region = false, nil, nil, libfabric.Region{}
}

func (o *operation) deregister() {
	if o.ownRegion {
		o.ownRegion = false
		o.ep.domain.warn("releasing a buffer's registration", o.request.Region.Close())
	}
}
