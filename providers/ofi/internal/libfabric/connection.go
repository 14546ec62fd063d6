//go:build ofi && linux && cgo

//nolint:gocritic // cgo's own pointer checks compare 0 with 0
package libfabric

// #include "bridge.h"
import "C"

import (
	"errors"
	"unsafe"
)

// eventSize has room for an event and any provider's private data.
const eventSize = 1024

// EventQueue is a fid_eq.
type EventQueue struct {
	Waitable
	c *C.struct_fid_eq
	// These are C memory.
	kind  *C.uint32_t
	entry unsafe.Pointer
}

// OpenEventQueue is fi_eq_open.
func (f *Fabric) OpenEventQueue() (*EventQueue, error) {
	attr := C.struct_fi_eq_attr{wait_obj: C.FI_WAIT_FD}
	var c *C.struct_fid_eq
	if err := check("fi_eq_open", C.fi_eq_open(f.c, &attr, &c, nil)); err != nil {
		return nil, err
	}
	return &EventQueue{f.waitable(&c.fid, true), c, (*C.uint32_t)(C.malloc(C.sizeof_uint32_t)), C.malloc(eventSize)}, nil
}

// Close is fi_close.
func (q *EventQueue) Close() error {
	C.free(unsafe.Pointer(q.kind))
	C.free(q.entry)
	return closeFID(&q.c.fid)
}

// EventKind says what an Event reports.
type EventKind uint32

// The kinds of event that connections have.
const (
	Requested EventKind = C.FI_CONNREQ
	Connected EventKind = C.FI_CONNECTED
	Shutdown  EventKind = C.FI_SHUTDOWN
	Failed    EventKind = 1 << 31
)

// ID tells which endpoint an event is about.
type ID uintptr

// ID returns the endpoint's.
func (e *Endpoint) ID() ID { return ID(unsafe.Pointer(e.c)) }

// Event is an entry of an event queue.
type Event struct {
	Kind EventKind
	ID   ID
	Data []byte
	// Request is set for Requested, and must be freed.
	Request *Info
	// These are set for Failed.
	Err           Errno
	ProviderErrno int
}

// Read makes progress, and returns the next event if there is one.
func (q *EventQueue) Read() (Event, bool) {
	n := C.fi_eq_read(q.c, q.kind, q.entry, eventSize, 0)
	if n == -C.FI_EAVAIL {
		return q.readFailure()
	}
	if n < C.sizeof_struct_fi_eq_cm_entry {
		return Event{}, n > 0
	}
	entry := (*C.struct_fi_eq_cm_entry)(q.entry)
	event := Event{Kind: EventKind(*q.kind), ID: ID(unsafe.Pointer(entry.fid))}
	if size := n - C.sizeof_struct_fi_eq_cm_entry; size > 0 {
		event.Data = C.GoBytes(unsafe.Add(q.entry, C.sizeof_struct_fi_eq_cm_entry), C.int(size))
	}
	if event.Kind == Requested {
		event.Request = &Info{Attrs: describe(entry.info), c: entry.info}
	}
	return event, true
}

func (q *EventQueue) readFailure() (Event, bool) {
	C.memset(q.entry, 0, C.sizeof_struct_fi_eq_err_entry)
	entry := (*C.struct_fi_eq_err_entry)(q.entry)
	if C.fi_eq_readerr(q.c, entry, 0) < 0 {
		return Event{}, false
	}
	return Event{
		Kind: Failed, ID: ID(unsafe.Pointer(entry.fid)), Data: bytesAt(entry.err_data, entry.err_data_size),
		Err: Errno(max(entry.err, -entry.err)), ProviderErrno: int(entry.prov_errno),
	}, true
}

// Connect is fi_connect.
func (e *Endpoint) Connect(to, data []byte) error {
	return check("fi_connect", C.fi_connect(e.c, pointer(to), pointer(data), C.size_t(len(data))))
}

// Accept is fi_accept.
func (e *Endpoint) Accept(data []byte) error {
	return check("fi_accept", C.fi_accept(e.c, pointer(data), C.size_t(len(data))))
}

// Shutdown is fi_shutdown, whose failure would only mean that the connection has ended already.
func (e *Endpoint) Shutdown() { C.fi_shutdown(e.c, 0) }

// pointer passes a copy of b, which may lie in an object that holds Go pointers.
func pointer(b []byte) unsafe.Pointer {
	if len(b) == 0 {
		return nil
	}
	return unsafe.Pointer(&append([]byte(nil), b...)[0])
}

// Listener is a fid_pep.
type Listener struct{ c *C.struct_fid_pep }

// Listen opens a passive endpoint, and starts it.
func (f *Fabric) Listen(info *Info, events *EventQueue) (*Listener, error) {
	l := new(Listener)
	if err := check("fi_passive_ep", C.fi_passive_ep(f.c, info.c, &l.c, nil)); err != nil {
		return nil, err
	}
	err := check("fi_pep_bind", C.fi_pep_bind(l.c, &events.c.fid, 0))
	if err == nil {
		err = check("fi_listen", C.fi_listen(l.c))
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Name is fi_getname.
func (l *Listener) Name() ([]byte, error) { return nameOf(&l.c.fid) }

// Reject is fi_reject.
func (l *Listener) Reject(request *Info, data []byte) error {
	return check("fi_reject", C.fi_reject(l.c, request.c.handle, pointer(data), C.size_t(len(data))))
}

// Close is fi_close.
func (l *Listener) Close() error { return closeFID(&l.c.fid) }
