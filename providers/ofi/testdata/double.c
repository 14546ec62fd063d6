// A libfabric.so.1 that offers the providers "efa" and "cxi" on top of a real library's tcp. Each declares the modes
// and limits of its namesake in libfabric 2.6.0, refuses what that refuses, and delivers writes in the worst order that
// it is allowed to. It has only the calls that provider ofi makes. REAL is the path of the real library.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define NEW(p) ((p) = calloc(1, sizeof *(p)))
#define SERVICES (FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV | FI_SOURCE)

static const struct model {
	const char *name;
	int mr_mode;
	uint64_t order, tags;
	size_t ordered_write, data_size, name_size;
	bool waits, data_in_writes;
	bool random_names; // an endpoint's name holds a key, and cannot be asked for
} models[] = {
	{
		.name = "efa", .mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY, .order = FI_ORDER_SAS,
		.tags = ~0ULL, .ordered_write = 8192, .data_size = 4, .name_size = 32, .data_in_writes = true, .random_names = true,
	},
	{
		.name = "cxi", .mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED, .order = FI_ORDER_SAS | FI_ORDER_WAW,
		.tags = ~0ULL >> 16, .ordered_write = SIZE_MAX, .data_size = 8, .name_size = 16, .waits = true,
	},
};

static struct {
	typeof(fi_version) *version;
	typeof(fi_getinfo) *getinfo;
	typeof(fi_dupinfo) *dupinfo;
	typeof(fi_freeinfo) *freeinfo;
	typeof(fi_strerror) *strerror;
	typeof(fi_fabric) *fabric;
} real;

__attribute__((constructor)) static void load(void) {
	void *so = dlopen(REAL, RTLD_NOW | RTLD_DEEPBIND);
	if (!so) {
		fprintf(stderr, "%s\n", dlerror());
		abort();
	}
	real.version = dlsym(so, "fi_version"), real.getinfo = dlsym(so, "fi_getinfo");
	real.dupinfo = dlsym(so, "fi_dupinfo"), real.freeinfo = dlsym(so, "fi_freeinfo");
	real.strerror = dlsym(so, "fi_strerror"), real.fabric = dlsym(so, "fi_fabric");
}

uint32_t fi_version(void) { return real.version(); }
struct fi_info *fi_dupinfo(const struct fi_info *info) { return real.dupinfo(info); }
void fi_freeinfo(struct fi_info *info) { real.freeinfo(info); }
const char *fi_strerror(int err) { return real.strerror(err); }

static const struct model *model_of(const char *name) {
	for (size_t i = 0; name && i < sizeof models / sizeof *models; i++)
		if (!strcmp(name, models[i].name))
			return &models[i];
	return NULL;
}

// beneath returns tcp's description of loopback.
static struct fi_info *beneath(void) {
	struct fi_info *hints = real.dupinfo(NULL), *list = NULL;
	hints->caps = SERVICES;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("tcp");
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	if (real.getinfo(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), "127.0.0.1", NULL, FI_SOURCE, hints, &list))
		abort();
	struct fi_info *first = real.dupinfo(list);
	real.freeinfo(hints), real.freeinfo(list);
	return first;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *h, struct fi_info **out) {
	if (!h)
		return real.getinfo(version, node, service, flags, h, out);
	const struct model *m = model_of(h->fabric_attr->prov_name);
	if (!m || node || service || h->ep_attr->type != FI_EP_RDM || h->caps & ~SERVICES || h->tx_attr->msg_order & ~m->order ||
	    m->mr_mode & ~h->domain_attr->mr_mode || h->domain_attr->cq_data_size > m->data_size)
		return -FI_ENODATA;
	struct fi_info *i = *out = beneath();
	free(i->fabric_attr->prov_name), free(i->src_addr);
	i->fabric_attr->prov_name = strdup(m->name);
	i->src_addr = NULL, i->src_addrlen = 0, i->addr_format = FI_ADDR_EFA;
	i->caps = h->caps;
	i->tx_attr->msg_order = i->rx_attr->msg_order = h->tx_attr->msg_order;
	i->tx_attr->rma_iov_limit = 1;
	i->tx_attr->size = SIZE_MAX; // as PSM3 has it, where no test can let a peer time out
	i->ep_attr->mem_tag_format = 0xAAAAAAAAAAAAAAAA & m->tags;
	i->ep_attr->max_order_raw_size = i->ep_attr->max_order_war_size = 0;
	i->ep_attr->max_order_waw_size = m->ordered_write;
	i->domain_attr->mr_mode = m->mr_mode, i->domain_attr->cq_data_size = m->data_size;
	i->domain_attr->mr_key_size = m->mr_mode & FI_MR_PROV_KEY ? 8 : 4;
	return 0;
}

// Each wrapper starts with its fid.
struct fabric {
	struct fid_fabric fid, *real;
	const struct model *model;
};

struct domain {
	struct fid_domain fid, *real;
	const struct model *model;
};

struct mr {
	struct fid_mr fid, *real;
	const struct model *model;
	const char *start, *end;
	uint64_t access;
	struct ep *ep;
};

struct cq {
	struct fid_cq fid, *real;
	struct ep *ep;
};

// write is held back, and then made in two steps: its last byte, and after a pause the rest.
struct write {
	struct write *next;
	struct iovec iov;
	struct fi_rma_iov to;
	struct fi_msg_rma msg;
	uint64_t flags;
	enum { HELD, TAIL_SENT, TAIL_DONE, REST_SENT } step;
	int pause; // in polls
};

struct ep {
	struct fid_ep fid, *real;
	const struct model *model;
	struct cq *cq;
	bool ordered;
	uint32_t key;
	int regions;
	struct write *writes; // the first is the one to make
};

static int close_fabric(struct fid *f) {
	int result = fi_close(&((struct fabric *)f)->real->fid);
	return free(f), result;
}

static int close_domain(struct fid *f) {
	int result = fi_close(&((struct domain *)f)->real->fid);
	return free(f), result;
}

static int close_cq(struct fid *f) {
	int result = fi_close(&((struct cq *)f)->real->fid);
	return free(f), result;
}

static int close_mr(struct fid *f) {
	struct mr *mr = (struct mr *)f;
	if (mr->ep)
		mr->ep->regions--;
	int result = fi_close(&mr->real->fid);
	return free(f), result;
}

static int close_ep(struct fid *f) {
	struct ep *ep = (struct ep *)f;
	if (ep->regions)
		return -FI_EBUSY;
	int result = fi_close(&ep->real->fid);
	for (struct write *w; (w = ep->writes); free(w))
		ep->writes = w->next;
	if (ep->cq)
		ep->cq->ep = NULL;
	return free(f), result;
}

static int bind_mr(struct fid *f, struct fid *to, uint64_t flags) {
	struct mr *mr = (struct mr *)f;
	if (!(mr->model->mr_mode & FI_MR_ENDPOINT) || mr->ep)
		return -FI_EINVAL;
	mr->ep = (struct ep *)to;
	mr->ep->regions++;
	return 0;
}

static int enable_mr(struct fid *f, int command, void *arg) {
	struct mr *mr = (struct mr *)f;
	if (command != FI_ENABLE || !mr->ep)
		return -FI_EINVAL;
	mr->fid.key = fi_mr_key(mr->real);
	return 0;
}

// A provider's key holds the region's address, so that an initiator can turn a virtual address into tcp's offset.
enum { SERIAL_BITS = 17 };

static int reg(struct fid *f, const void *buf, size_t len, uint64_t access, uint64_t offset, uint64_t wanted, uint64_t flags,
	       struct fid_mr **out, void *context) {
	static struct fi_ops ops = {sizeof ops, .close = close_mr, .bind = bind_mr, .control = enable_mr};
	static atomic_uint serial;
	struct domain *d = (struct domain *)f;
	struct fid_mr *inner;
	uint64_t key = (uint64_t)buf << SERIAL_BITS | serial++ % (1 << SERIAL_BITS);
	if (!(d->model->mr_mode & FI_MR_PROV_KEY) && (key = wanted) >> 32)
		return -FI_EKEYREJECTED;
	int result = fi_mr_reg(d->real, buf, len, access, offset, key, flags, &inner, context);
	if (result)
		return result;
	struct mr *mr;
	*NEW(mr) = (struct mr){{{FI_CLASS_MR, context, &ops}, mr, key}, inner, d->model, buf, (const char *)buf + len, access};
	if (d->model->mr_mode & FI_MR_ENDPOINT)
		mr->fid.key = FI_KEY_NOTAVAIL;
	*out = &mr->fid;
	return 0;
}

static bool may_use(struct ep *ep, const struct iovec *iov, size_t count, void **desc, uint64_t access) {
	struct mr *mr = desc ? desc[0] : NULL;
	if (count == 0 || iov->iov_len == 0)
		return true;
	if (!mr)
		return !(ep->model->mr_mode & FI_MR_LOCAL);
	const char *start = iov->iov_base;
	return mr->access & access && start >= mr->start && start + iov->iov_len <= mr->end && (!mr->ep || mr->ep == ep);
}

// TRANSFER defines a call that checks its buffer and a condition, and then is tcp's.
#define TRANSFER(call, type, access, refused) \
	static ssize_t on_##call(struct fid_ep *f, const struct type *given, uint64_t flags) { \
		struct ep *ep = (struct ep *)f; \
		struct type m = *given; \
		if (!may_use(ep, m.msg_iov, m.iov_count, m.desc, access) || (refused)) \
			return -FI_EINVAL; \
		m.desc = NULL; \
		return fi_##call(ep->real, &m, flags); \
	}

static bool aim(struct ep *ep, struct fi_msg_rma *m, struct fi_rma_iov *to) {
	*to = m->rma_iov[0], m->rma_iov = to;
	if (ep->model->mr_mode & FI_MR_VIRT_ADDR)
		to->addr -= to->key >> SERIAL_BITS;
	return m->rma_iov_count == 1;
}

TRANSFER(sendmsg, fi_msg, FI_SEND, false)
TRANSFER(recvmsg, fi_msg, FI_RECV, false)
TRANSFER(tsendmsg, fi_msg_tagged, FI_SEND, m.tag & ~ep->model->tags)
TRANSFER(trecvmsg, fi_msg_tagged, FI_RECV, (m.tag | m.ignore) & ~ep->model->tags)

static ssize_t on_readmsg(struct fid_ep *f, const struct fi_msg_rma *given, uint64_t flags) {
	struct ep *ep = (struct ep *)f;
	struct fi_msg_rma m = *given;
	struct fi_rma_iov from;
	if (!may_use(ep, m.msg_iov, m.iov_count, m.desc, FI_READ) || !aim(ep, &m, &from))
		return -FI_EINVAL;
	m.desc = NULL;
	return fi_readmsg(ep->real, &m, flags);
}

enum { REFUSED = 0xEA };

// on_writemsg lets sends and reads pass the write, and later writes too unless their order was asked for. It never
// has room for a write of just the byte REFUSED, which stands for a peer that has gone since the last one.
static ssize_t on_writemsg(struct fid_ep *f, const struct fi_msg_rma *given, uint64_t flags) {
	struct ep *ep = (struct ep *)f;
	if (flags & FI_REMOTE_CQ_DATA && !ep->model->data_in_writes)
		return -FI_EBADFLAGS;
	if (!may_use(ep, given->msg_iov, given->iov_count, given->desc, FI_WRITE) || given->rma_iov_count != 1)
		return -FI_EINVAL;
	if (given->iov_count && given->msg_iov->iov_len == 1 && *(uint8_t *)given->msg_iov->iov_base == REFUSED)
		return -FI_EAGAIN;
	struct write *w, **at = &ep->writes;
	*NEW(w) = (struct write){.msg = *given, .flags = flags};
	aim(ep, &w->msg, &w->to);
	if (given->iov_count)
		w->iov = given->msg_iov[0];
	w->msg.msg_iov = &w->iov, w->msg.desc = NULL;
	// The target reports the length of a write with data, so that one stays whole.
	if (w->iov.iov_len < 2 || flags & FI_REMOTE_CQ_DATA)
		w->step = TAIL_DONE;
	while (*at && (ep->ordered || (*at)->step == TAIL_SENT || (*at)->step == REST_SENT))
		at = &(*at)->next;
	w->next = *at, *at = w;
	return 0;
}

static bool is_split(const struct write *w) { return w->iov.iov_len >= 2 && !(w->flags & FI_REMOTE_CQ_DATA); }

// advance takes the next step of the first write to each peer.
static void advance(struct ep *ep) {
	enum { MOST_PEERS = 64 };
	fi_addr_t seen[MOST_PEERS];
	int peers = 0;
	for (struct write *w = ep->writes; w && peers < MOST_PEERS; w = w->next) {
		int i = 0;
		while (i < peers && seen[i] != w->msg.addr)
			i++;
		if (i < peers)
			continue;
		seen[peers++] = w->msg.addr;
		if (w->step == TAIL_SENT || w->step == REST_SENT || w->pause-- > 0)
			continue;
		struct iovec iov = w->iov;
		struct fi_rma_iov to = w->to;
		struct fi_msg_rma m = w->msg;
		if (w->step == HELD)
			iov.iov_base = (char *)iov.iov_base + iov.iov_len - 1, to.addr += to.len - 1, iov.iov_len = to.len = 1;
		else if (is_split(w))
			iov.iov_len--, to.len--;
		m.msg_iov = &iov, m.rma_iov = &to, m.context = w;
		if (fi_writemsg(ep->real, &m, w->flags | FI_DELIVERY_COMPLETE) == 0)
			w->step++;
	}
}

// finish reports whether a completion is to be shown, and gives it the caller's context.
static bool finish(struct ep *ep, void **context, bool failed) {
	struct write **at = &ep->writes;
	while (*at && *at != *context)
		at = &(*at)->next;
	struct write *w = *at;
	if (w && w->step == TAIL_SENT && !failed) {
		w->step = TAIL_DONE, w->pause = 2;
		return false;
	}
	if (w)
		*context = w->msg.context, *at = w->next, free(w);
	return true;
}

static ssize_t read_from(struct fid_cq *f, void *buf, size_t count, fi_addr_t *sources) {
	struct cq *cq = (struct cq *)f;
	struct fi_cq_tagged_entry *e = buf;
	advance(cq->ep);
	ssize_t n = sources ? fi_cq_readfrom(cq->real, buf, count, sources) : fi_cq_read(cq->real, buf, count), kept = 0;
	for (ssize_t i = 0; i < n; i++) {
		if (!finish(cq->ep, &e[i].op_context, false))
			continue;
		if (cq->ep->model->data_size == 4)
			e[i].data = (uint32_t)e[i].data;
		if (sources)
			sources[kept] = sources[i];
		e[kept++] = e[i];
	}
	return n < 0 ? n : kept ? kept : -FI_EAGAIN;
}

static ssize_t read_cq(struct fid_cq *f, void *buf, size_t count) { return read_from(f, buf, count, NULL); }

static ssize_t read_error(struct fid_cq *f, struct fi_cq_err_entry *e, uint64_t flags) {
	struct cq *cq = (struct cq *)f;
	ssize_t n = fi_cq_readerr(cq->real, e, flags);
	if (n > 0)
		finish(cq->ep, &e->op_context, true);
	return n;
}

static const char *explain(struct fid_cq *f, int err, const void *data, char *buf, size_t len) {
	return fi_cq_strerror(((struct cq *)f)->real, err, data, buf, len);
}

static int control_cq(struct fid *f, int command, void *arg) { return fi_control(&((struct cq *)f)->real->fid, command, arg); }

static int open_cq(struct fid_domain *f, struct fi_cq_attr *attr, struct fid_cq **out, void *context) {
	static struct fi_ops ops = {sizeof ops, .close = close_cq, .control = control_cq};
	static struct fi_ops_cq calls = {sizeof calls, .read = read_cq, .readfrom = read_from, .readerr = read_error, .strerror = explain};
	struct domain *d = (struct domain *)f;
	if (attr->wait_obj != FI_WAIT_NONE && !d->model->waits || attr->format != FI_CQ_FORMAT_TAGGED)
		return -FI_ENOSYS;
	struct fid_cq *inner;
	struct cq *cq;
	int result = fi_cq_open(d->real, attr, &inner, context);
	if (!result)
		*NEW(cq) = (struct cq){{{FI_CLASS_CQ, context, &ops}, &calls}, inner}, *out = &cq->fid;
	return result;
}

static int bind_ep(struct fid *f, struct fid *to, uint64_t flags) {
	struct ep *ep = (struct ep *)f;
	if (to->fclass == FI_CLASS_CQ) {
		ep->cq = (struct cq *)to, ep->cq->ep = ep;
		to = &ep->cq->real->fid;
	}
	return fi_ep_bind(ep->real, to, flags);
}

static int control_ep(struct fid *f, int command, void *arg) { return fi_control(&((struct ep *)f)->real->fid, command, arg); }
static ssize_t cancel(struct fid *f, void *context) { return fi_cancel(&((struct ep *)f)->real->fid, context); }

// A name is tcp's, and then the key if there is room for one.
static int getname(struct fid *f, void *name, size_t *size) {
	struct ep *ep = (struct ep *)f;
	memset(name, 0, ep->model->name_size);
	int result = fi_getname(&ep->real->fid, name, size);
	if (ep->model->random_names)
		memcpy((char *)name + sizeof(struct sockaddr_in), &ep->key, sizeof ep->key);
	*size = ep->model->name_size;
	return result;
}

static int open_ep(struct fid_domain *f, struct fi_info *info, struct fid_ep **out, void *context) {
	static struct fi_ops ops = {sizeof ops, .close = close_ep, .bind = bind_ep, .control = control_ep};
	static struct fi_ops_ep calls = {sizeof calls, .cancel = cancel};
	static struct fi_ops_cm cm = {sizeof cm, .getname = getname};
	static struct fi_ops_msg msg = {sizeof msg, .sendmsg = on_sendmsg, .recvmsg = on_recvmsg};
	static struct fi_ops_tagged tagged = {sizeof tagged, .sendmsg = on_tsendmsg, .recvmsg = on_trecvmsg};
	static struct fi_ops_rma rma = {sizeof rma, .readmsg = on_readmsg, .writemsg = on_writemsg};
	struct domain *d = (struct domain *)f;
	struct fi_info *tcp = beneath();
	if (info->src_addr && !d->model->random_names)
		memcpy(tcp->src_addr, info->src_addr, sizeof(struct sockaddr_in));
	struct fid_ep *inner;
	struct ep *ep;
	int result = fi_endpoint(d->real, tcp, &inner, context);
	real.freeinfo(tcp);
	if (result)
		return result;
	*NEW(ep) = (struct ep){
		{.fid = {FI_CLASS_EP, context, &ops}, .ops = &calls, .cm = &cm, .msg = &msg, .tagged = &tagged, .rma = &rma},
		inner, d->model, .ordered = info->tx_attr->msg_order & FI_ORDER_WAW, .key = arc4random(),
	};
	*out = &ep->fid;
	return 0;
}

static int open_av(struct fid_domain *f, struct fi_av_attr *attr, struct fid_av **out, void *context) {
	return fi_av_open(((struct domain *)f)->real, attr, out, context);
}

static int open_domain(struct fid_fabric *f, struct fi_info *info, struct fid_domain **out, void *context) {
	static struct fi_ops ops = {sizeof ops, .close = close_domain};
	static struct fi_ops_domain calls = {sizeof calls, .av_open = open_av, .cq_open = open_cq, .endpoint = open_ep};
	static struct fi_ops_mr mr = {sizeof mr, .reg = reg};
	struct fabric *fabric = (struct fabric *)f;
	struct fi_info *tcp = beneath();
	struct fid_domain *inner;
	struct domain *d;
	int result = fi_domain(fabric->real, tcp, &inner, context);
	real.freeinfo(tcp);
	if (!result)
		*NEW(d) = (struct domain){{{FI_CLASS_DOMAIN, context, &ops}, &calls, &mr}, inner, fabric->model}, *out = &d->fid;
	return result;
}

static int trywait(struct fid_fabric *f, struct fid **fids, int count) {
	struct cq *cq = (struct cq *)fids[0];
	struct fid *inner = &cq->real->fid;
	if (cq->ep->writes && cq->ep->writes->step == TAIL_DONE && cq->ep->writes->pause >= 0)
		return -FI_EAGAIN;
	advance(cq->ep);
	return fi_trywait(((struct fabric *)f)->real, &inner, 1);
}

static bool is_set(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }

// fi_fabric demands that what would be unsafe beside Go is turned off, here and in the providers that have no double.
int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context) {
	static struct fi_ops ops = {sizeof ops, .close = close_fabric};
	static struct fi_ops_fabric calls = {sizeof calls, .domain = open_domain, .trywait = trywait};
	if (!is_set("FI_MR_CACHE_MAX_COUNT", "0") || !is_set("UCX_RCACHE_ENABLE", "n") || !is_set("FI_EFA_ENABLE_SHM_TRANSFER", "0"))
		return -FI_EINVAL;
	struct fi_info *tcp = beneath();
	struct fid_fabric *inner;
	struct fabric *f;
	int result = real.fabric(tcp->fabric_attr, &inner, context);
	real.freeinfo(tcp);
	if (!result)
		*NEW(f) = (struct fabric){{{FI_CLASS_FABRIC, context, &ops}, &calls, inner->api_version}, inner, model_of(attr->prov_name)}, *out = &f->fid;
	return result;
}
