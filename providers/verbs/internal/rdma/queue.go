//go:build verbs && cgo && linux

//nolint:gocritic // it takes the pointer checks that cgo writes for mistakes
package rdma

/*
#include <infiniband/verbs.h>

enum { max_batch = 64 };

// struct work is Work. It holds no pointers, so Go can keep it; the chains are built on the C stack.
struct work {
	uint64_t id, addr, remote_addr;
	uint32_t len, lkey, rkey;
	uint16_t opcode, flags;
};

// The calls of every message take their queue as a number, since cgo would check a pointer each time.
static int poll_cq(uintptr_t cq, struct ibv_wc *out, int n) { return ibv_poll_cq((struct ibv_cq *)cq, n, out); }

static int post_send(uintptr_t qp, const struct work *w, int n)
{
	struct ibv_send_wr wr[max_batch], *bad;
	struct ibv_sge sge[max_batch];

	for (int i = 0; i < n; i++) {
		sge[i] = (struct ibv_sge){w[i].addr, w[i].len, w[i].lkey};
		wr[i] = (struct ibv_send_wr){
			.wr_id = w[i].id, .next = i + 1 < n ? &wr[i + 1] : NULL,
			.sg_list = &sge[i], .num_sge = w[i].len > 0 || w[i].opcode == IBV_WR_RDMA_READ,
			.opcode = w[i].opcode, .send_flags = w[i].flags,
			.wr.rdma = {w[i].remote_addr, w[i].rkey},
		};
	}
	return ibv_post_send((struct ibv_qp *)qp, wr, &bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_srq *srq, const struct work *w, int n)
{
	struct ibv_recv_wr wr[max_batch], *bad;
	struct ibv_sge sge[max_batch];

	for (int i = 0; i < n; i++) {
		sge[i] = (struct ibv_sge){w[i].addr, w[i].len, w[i].lkey};
		wr[i] = (struct ibv_recv_wr){w[i].id, i + 1 < n ? &wr[i + 1] : NULL, &sge[i], 1};
	}
	return srq ? ibv_post_srq_recv(srq, wr, &bad) : ibv_post_recv(qp, wr, &bad);
}

static void take_events(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *context;

	while (!ibv_get_cq_event(channel, &cq, &context))
		ibv_ack_cq_events(cq, 1);
}
*/
import "C"

import (
	"slices"
	"structs"
	"syscall"
	"unsafe"
)

// Work is a work request with one buffer. A receive uses only ID, Addr, Len and LocalKey.
type Work struct {
	_                        structs.HostLayout
	ID, Addr, RemoteAddr     uint64
	Len, LocalKey, RemoteKey uint32
	Opcode                   Opcode
	Flags                    Flags
}

// This compiles only if the two have the same size.
var _ [C.sizeof_struct_work]byte = [unsafe.Sizeof(Work{})]byte{}

// Opcode is the kind of a request on a send queue.
type Opcode uint16

// The opcodes.
const (
	Send  Opcode = C.IBV_WR_SEND
	Write Opcode = C.IBV_WR_RDMA_WRITE
	Read  Opcode = C.IBV_WR_RDMA_READ
)

// Flags qualify a request on a send queue.
type Flags uint16

// The flags.
const (
	Fence     Flags = C.IBV_SEND_FENCE    // wait for earlier reads
	Signalled Flags = C.IBV_SEND_SIGNALED //nolint:misspell // C's name
	Inline    Flags = C.IBV_SEND_INLINE
)

func first(batch []Work) *C.struct_work { return (*C.struct_work)(unsafe.Pointer(&batch[0])) }

func postReceives(qp *C.struct_ibv_qp, srq *C.struct_ibv_srq, all []Work) error {
	for batch := range slices.Chunk(all, C.max_batch) {
		if code := C.post_recv(qp, srq, first(batch), C.int(len(batch))); code != 0 {
			return status(code)
		}
	}
	return nil
}

// QueuePair is a reliable connection's queues. It belongs to its ID.
type QueuePair struct {
	Number    uint32
	MaxInline int

	qp *C.struct_ibv_qp
}

// PostSends posts requests on the send queue.
func (q *QueuePair) PostSends(all []Work) error {
	for batch := range slices.Chunk(all, C.max_batch) {
		if code := C.post_send(C.uintptr_t(uintptr(unsafe.Pointer(q.qp))), first(batch), C.int(len(batch))); code != 0 {
			return status(code)
		}
	}
	return nil
}

// PostReceives posts buffers on a queue pair that has no shared queue.
func (q *QueuePair) PostReceives(all []Work) error { return postReceives(q.qp, nil, all) }

// SetRetryDelay sets how long a peer waits when it finds no buffer, in ibv_modify_qp's code.
func (q *QueuePair) SetRetryDelay(code int) error {
	attr := C.struct_ibv_qp_attr{min_rnr_timer: C.uint8_t(code)}
	return status(C.ibv_modify_qp(q.qp, &attr, C.IBV_QP_MIN_RNR_TIMER))
}

// AckTimeout returns the wait before a resend that is in force, in ibv_modify_qp's code.
func (q *QueuePair) AckTimeout() (int, error) {
	var attr C.struct_ibv_qp_attr
	err := status(C.ibv_query_qp(q.qp, &attr, C.IBV_QP_TIMEOUT, new(C.struct_ibv_qp_init_attr)))
	return int(attr.timeout), err
}

// SharedQueue is a receive queue for many queue pairs.
type SharedQueue struct{ srq *C.struct_ibv_srq }

// NewSharedQueue returns a queue with room for depth buffers.
func (d *Domain) NewSharedQueue(depth int) (*SharedQueue, error) {
	attr := C.struct_ibv_srq_init_attr{attr: C.struct_ibv_srq_attr{max_wr: C.uint32_t(depth), max_sge: 1}}
	srq, err := C.ibv_create_srq(d.pd, &attr)
	if srq == nil {
		return nil, failure(err)
	}
	return &SharedQueue{srq}, nil
}

// PostReceives posts buffers.
func (s *SharedQueue) PostReceives(all []Work) error { return postReceives(nil, s.srq, all) }

// Close follows that of the queue pairs.
func (s *SharedQueue) Close() error { return status(C.ibv_destroy_srq(s.srq)) }

// CompletionQueue collects the results of requests.
type CompletionQueue struct{ cq *C.struct_ibv_cq }

// NewCompletionQueue returns a queue with room for size entries, beyond which the device gives up on it.
func (d *Domain) NewCompletionQueue(size int) (*CompletionQueue, error) {
	cq, err := C.ibv_create_cq(d.pd.context, C.int(size), nil, d.channel, 0)
	if cq == nil {
		return nil, failure(err)
	}
	return &CompletionQueue{cq}, nil
}

// Poll fills the start of out, and returns that part.
func (c *CompletionQueue) Poll(out []Completion) ([]Completion, error) {
	n := C.poll_cq(C.uintptr_t(uintptr(unsafe.Pointer(c.cq))), &out[0].wc, C.int(len(out)))
	if n < 0 {
		return nil, syscall.EIO
	}
	return out[:n], nil
}

// Arm asks for one event on the domain's channel, for the next entry that is added.
func (c *CompletionQueue) Arm() error { return status(C.ibv_req_notify_cq(c.cq, 0)) }

// Close follows that of the queue pairs.
func (c *CompletionQueue) Close() error { return status(C.ibv_destroy_cq(c.cq)) }

// TakeEvents empties the domain's channel, and acknowledges what was in it.
func (d *Domain) TakeEvents() { C.take_events(d.channel) }

// Completion is the result of a request. It has no opcode, since that of a failure means nothing.
type Completion struct{ wc C.struct_ibv_wc }

// ID is the request's.
func (c *Completion) ID() uint64 { return uint64(c.wc.wr_id) }

// QueuePair is the Number of the one that it belongs to.
func (c *Completion) QueuePair() uint32 { return uint32(c.wc.qp_num) }

// Len is the length of what was received.
func (c *Completion) Len() int { return int(c.wc.byte_len) }

// Status says how the request ended.
func (c *Completion) Status() Status { return Status(c.wc.status) }

// VendorCode is the device's own account of a failure.
func (c *Completion) VendorCode() uint32 { return uint32(c.wc.vendor_err) }

// Status is enum ibv_wc_status.
type Status uint32

// The statuses that a reliable connection can meet.
const (
	Success          Status = C.IBV_WC_SUCCESS
	LocalLength      Status = C.IBV_WC_LOC_LEN_ERR
	LocalOperation   Status = C.IBV_WC_LOC_QP_OP_ERR
	LocalProtection  Status = C.IBV_WC_LOC_PROT_ERR
	Flushed          Status = C.IBV_WC_WR_FLUSH_ERR
	BadResponse      Status = C.IBV_WC_BAD_RESP_ERR
	LocalAccess      Status = C.IBV_WC_LOC_ACCESS_ERR
	RemoteInvalid    Status = C.IBV_WC_REM_INV_REQ_ERR
	RemoteAccess     Status = C.IBV_WC_REM_ACCESS_ERR
	RemoteOperation  Status = C.IBV_WC_REM_OP_ERR
	RetriesExceeded  Status = C.IBV_WC_RETRY_EXC_ERR
	ReceiverNotReady Status = C.IBV_WC_RNR_RETRY_EXC_ERR
	RemoteAbort      Status = C.IBV_WC_REM_ABORT_ERR
	Fatal            Status = C.IBV_WC_FATAL_ERR
	ResponseTimeout  Status = C.IBV_WC_RESP_TIMEOUT_ERR
	General          Status = C.IBV_WC_GENERAL_ERR
)

func (s Status) String() string { return C.GoString(C.ibv_wc_status_str(uint32(s))) }
