//go:build ofi && linux && cgo

#include <stdio.h>

#include "bridge.h"

_Static_assert(sizeof(struct gf_entry) == sizeof(struct fi_cq_tagged_entry), "gf_entry mirrors fi_cq_tagged_entry");

static ssize_t post_atomic(struct fid_ep *ep, const struct gf_request *r) {
	void *desc = r->desc;
	char *buf = r->buf;
	struct fi_ioc operand = {buf, r->elements}, result = {buf + r->len, r->elements}, compare = {buf + 2 * r->len, r->elements};
	struct fi_rma_ioc target = {r->pieces[0].addr, r->elements, r->pieces[0].key};
	struct fi_msg_atomic m = {
		.msg_iov = &operand, .desc = &desc, .iov_count = 1, .addr = r->peer, .rma_iov = &target, .rma_iov_count = 1,
		.datatype = r->datatype, .op = r->op, .context = r->context,
	};
	switch (r->kind) {
	case GF_ATOMIC:
		return fi_atomicmsg(ep, &m, r->flags);
	case GF_FETCH:
		return fi_fetch_atomicmsg(ep, &m, &result, &desc, 1, r->flags);
	default:
		return fi_compare_atomicmsg(ep, &m, &compare, &desc, 1, &result, &desc, 1, r->flags);
	}
}

static ssize_t post(struct fid_ep *ep, const struct gf_request *r) {
	void *desc = r->desc;
	struct iovec iov = {r->buf, r->len};
	size_t count = r->buf != NULL;
	switch (r->kind) {
	case GF_SEND:
	case GF_RECV: {
		struct fi_msg m = {.msg_iov = &iov, .desc = &desc, .iov_count = count, .addr = r->peer, .context = r->context, .data = r->data};
		return r->kind == GF_SEND ? fi_sendmsg(ep, &m, r->flags) : fi_recvmsg(ep, &m, r->flags);
	}
	case GF_TSEND:
	case GF_TRECV: {
		struct fi_msg_tagged m = {
			.msg_iov = &iov, .desc = &desc, .iov_count = count, .addr = r->peer, .tag = r->tag, .ignore = r->ignore,
			.context = r->context, .data = r->data,
		};
		return r->kind == GF_TSEND ? fi_tsendmsg(ep, &m, r->flags) : fi_trecvmsg(ep, &m, r->flags);
	}
	case GF_WRITE:
	case GF_READ: {
		struct fi_msg_rma m = {
			.msg_iov = &iov, .desc = &desc, .iov_count = count, .addr = r->peer, .rma_iov = r->pieces,
			.rma_iov_count = r->piece_count, .context = r->context, .data = r->data,
		};
		return r->kind == GF_WRITE ? fi_writemsg(ep, &m, r->flags) : fi_readmsg(ep, &m, r->flags);
	}
	default:
		return post_atomic(ep, r);
	}
}

// Go's scheduler interrupts threads with a signal, which some providers pass on as EINTR.
static ssize_t again_if_interrupted(ssize_t result) { return result == -FI_EINTR ? -FI_EAGAIN : result; }

ssize_t gf_post(uintptr_t path) {
	struct gf_path *p = (struct gf_path *)path;
	return again_if_interrupted(post(p->ep, &p->request));
}

static ssize_t read_failure(struct fid_cq *cq, struct gf_batch *b) {
	struct fi_cq_err_entry e = {0};
	ssize_t n = fi_cq_readerr(cq, &e, 0);
	if (n <= 0)
		return n;
	b->entries[0] = (struct gf_entry){(uintptr_t)e.op_context, e.flags, e.len, 0, e.data, e.tag};
	b->sources[0] = FI_ADDR_NOTAVAIL;
	b->err = e.err ? abs(e.err) : FI_EOTHER;
	b->prov_errno = e.prov_errno;
	b->overflow = e.olen;
	char room[sizeof b->detail] = "";
	const char *detail = e.prov_errno ? fi_cq_strerror(cq, e.prov_errno, e.err_data, room, sizeof room - 1) : NULL;
	snprintf(b->detail, sizeof b->detail, "%s", detail ? detail : "");
	return 1;
}

// widen spreads n entries that lack a tag to their places, the last one first.
static void widen(struct gf_batch *b, ssize_t n) {
	const size_t size = sizeof(struct fi_cq_data_entry);
	while (n-- > 0) {
		memmove(&b->entries[n], (char *)b->entries + n * size, size);
		b->entries[n].tag = 0;
	}
}

ssize_t gf_read(uintptr_t path) {
	struct gf_path *p = (struct gf_path *)path;
	struct fid_cq *cq = p->cq;
	struct gf_batch *b = &p->batch;
	b->err = 0;
	ssize_t n = p->with_sources ? fi_cq_readfrom(cq, b->entries, GF_BATCH, b->sources) : fi_cq_read(cq, b->entries, GF_BATCH);
	if (b->untagged)
		widen(b, n);
	if (n == -FI_EAVAIL)
		n = read_failure(cq, b);
	return again_if_interrupted(n) == -FI_EAGAIN ? 0 : n;
}

int gf_trywait(struct fid_fabric *fabric, struct fid *fid) { return again_if_interrupted(fi_trywait(fabric, &fid, 1)); }
