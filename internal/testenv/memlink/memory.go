package memlink

import (
	"bytes"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/pages"
	"github.com/go-ofi/gofabric/internal/wire"
)

// memory implements link.Memory.
type memory struct {
	transport *transport
	bytes     []byte
	key       uint64
	access    driver.Access
	watched   bool
	revoked   bool
}

func (t *transport) Register(buf []byte, key uint64, access driver.Access) (link.Memory, error) {
	t.network.mu.Lock()
	defer t.network.mu.Unlock()
	m := &memory{transport: t, bytes: buf, key: key, access: access}
	if old := t.regions[key]; old == nil || old.revoked {
		t.regions[key] = m
	}
	return m, nil
}

func (t *transport) Alloc(size int, key uint64, access driver.Access) (link.Memory, error) {
	buf, err := pages.Alloc(size)
	if err != nil {
		return nil, err
	}
	return t.Register(buf, key, access)
}

func (m *memory) Bytes() []byte { return m.bytes }
func (m *memory) Free() error   { return nil }

func (m *memory) Export() (handle, addr uint64, direct bool) {
	return m.key, 0, m.transport.network.faults.Direct
}

func (m *memory) Watch(sleeping bool) { m.set(&m.watched, sleeping) }
func (m *memory) Revoke()             { m.set(&m.revoked, true) }

func (m *memory) set(field *bool, value bool) {
	m.transport.network.mu.Lock()
	defer m.transport.network.mu.Unlock()
	*field = value
}

// directEnd implements link.Direct too.
type directEnd struct{ *end }

func (e directEnd) Put(to *driver.Piece, src []byte, more bool) (r link.Result, wake bool) {
	if len(src) <= wire.SmallPayload {
		src = bytes.Clone(src)
	}
	r = e.reach(to, driver.RemoteWrite, more, func(m *memory, target []byte) {
		if e.host.network.faults.Breach != LosesPuts {
			copy(target, src)
		}
		wake = m.watched
	})
	return r, wake || r == link.Pending && to.Remote.Access&driver.Watched != 0
}

func (e directEnd) Get(from *driver.Piece, dst []byte, more bool) link.Result {
	return e.reach(from, driver.RemoteRead, more, func(_ *memory, source []byte) { copy(dst, source) })
}

// reach makes an access at once, as shared memory does, or if links lend, in its turn as a device does.
func (e directEnd) reach(p *driver.Piece, needs driver.Access, more bool, access func(*memory, []byte)) link.Result {
	defer e.lock()()
	if e.severed || e.peer.closed || e.peer.transport == nil {
		return link.Declined
	}
	m := e.peer.transport.regions[p.Remote.Handle]
	needs |= driver.Direct
	if m == nil || m.revoked || m.access&needs != needs || p.Offset+uint64(p.Len) > uint64(len(m.bytes)) || e.dice.oneIn(4) {
		return link.Declined
	}
	piece := m.bytes[p.Offset:][:p.Len]
	if !e.host.network.faults.Lend {
		access(m, piece)
		return link.Done
	}
	if e.full() {
		return link.Full
	}
	e.add(&packet{size: p.Len, borrowed: true, access: func() (done bool) {
		if !m.revoked {
			access(m, piece)
			return true
		}
		e.sever()
		e.hangUp(fault.ErrAccess)
		e.peer.hangUp(errReset)
		return false
	}})
	if !more {
		e.flush()
	}
	return link.Pending
}
