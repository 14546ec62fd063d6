//go:build ofi && linux && cgo

#ifndef GOFABRIC_BRIDGE_H
#define GOFABRIC_BRIDGE_H

#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

// load.c: the library's exported functions. The rest of its API is inline, and calls through objects.
const char *gf_load(void);
uint32_t gf_version(void);
int gf_getinfo(const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **out);
struct fi_info *gf_dupinfo(const struct fi_info *info);
void gf_freeinfo(struct fi_info *info);
const char *gf_strerror(int err);
int gf_fabric(struct fi_info *info, struct fid_fabric **out);
int gf_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out);
int gf_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out);
int gf_enable(struct fid_ep *ep);

// transfer.c: the data path, with one call for each post and each poll.
enum { GF_SEND, GF_RECV, GF_TSEND, GF_TRECV, GF_WRITE, GF_READ, GF_ATOMIC, GF_FETCH, GF_COMPARE };
enum { GF_MAX_PIECES = 4, GF_BATCH = 64 };

struct gf_request {
	int kind;
	uint64_t flags;
	void *context;
	fi_addr_t peer;
	// For an atomic, buf holds the operand, the result and the values to compare, each of len bytes.
	void *buf;
	size_t len;
	void *desc;
	uint64_t tag, ignore, data;
	struct fi_rma_iov pieces[GF_MAX_PIECES];
	size_t piece_count;
	enum fi_op op;
	enum fi_datatype datatype;
	size_t elements;
};

// gf_entry is fi_cq_tagged_entry without pointers, since a provider may leave rubbish in those.
struct gf_entry {
	uintptr_t context;
	uint64_t flags;
	size_t len;
	uintptr_t buf;
	uint64_t data, tag;
};

struct gf_batch {
	int untagged; // the queue's format is FI_CQ_FORMAT_DATA
	struct gf_entry entries[GF_BATCH];
	fi_addr_t sources[GF_BATCH];
	// If err is set, there is one entry, and it failed.
	int err, prov_errno;
	size_t overflow;
	char detail[128];
};

// gf_path is all that a post or a poll needs. They take its address as a number, since cgo would check a pointer each time.
struct gf_path {
	struct fid_ep *ep;
	struct fid_cq *cq;
	int with_sources;
	struct gf_request request;
	struct gf_batch batch;
};

ssize_t gf_post(uintptr_t path);
ssize_t gf_read(uintptr_t path);
int gf_trywait(struct fid_fabric *fabric, struct fid *fid);

#endif
