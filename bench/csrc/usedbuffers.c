/*
 * A ping-pong on C libfabric whose ends write each message before they send it, and read it when it arrives,
 * exactly as the Go workload does. C fabtests have only a byte-by-byte check, which would measure itself.
 *
 * usage: usedbuffers server|client PROVIDER PORT SIZE WARMUP ITERATIONS
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#define WORDS_PER_LINE 8
#define CHECK(call) check(call, #call)

static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;
static fi_addr_t peer;

static long check(long result, const char *what)
{
	if (result < 0 && result != -FI_EAGAIN) {
		fprintf(stderr, "%s: %s\n", what, fi_strerror(-result));
		exit(1);
	}
	return result;
}

static struct fi_info *describe(const char *provider, const char *port, uint64_t flags)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = strdup(provider);
	CHECK(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", port, flags, hints, &info));
	fi_freeinfo(hints);
	return info;
}

static void open_endpoint(struct fi_info *info)
{
	CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
	CHECK(fi_domain(fabric, info, &domain, NULL));
	CHECK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av, NULL));
	CHECK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &cq, NULL));
	CHECK(fi_endpoint(domain, info, &ep, NULL));
	CHECK(fi_ep_bind(ep, &av->fid, 0));
	CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK(fi_enable(ep));
}

static void complete(void)
{
	struct fi_cq_entry entry;

	while (CHECK(fi_cq_read(cq, &entry, 1)) < 1)
		;
}

static void send_message(const void *buf, size_t size)
{
	while (CHECK(fi_send(ep, buf, size, NULL, peer, NULL)) == -FI_EAGAIN)
		fi_cq_read(cq, NULL, 0);
	complete();
}

static void receive_message(void *buf, size_t size)
{
	while (CHECK(fi_recv(ep, buf, size, NULL, FI_ADDR_UNSPEC, NULL)) == -FI_EAGAIN)
		fi_cq_read(cq, NULL, 0);
	complete();
}

/* meet tells the server the client's name. */
static void meet(int server, struct fi_info *info)
{
	char name[256] = {0};
	size_t length = sizeof(name);

	if (server) {
		puts("ready");
		fflush(stdout);
		receive_message(name, sizeof(name));
		CHECK(fi_av_insert(av, name, 1, &peer, 0, NULL));
	} else {
		CHECK(fi_av_insert(av, info->dest_addr, 1, &peer, 0, NULL));
		CHECK(fi_getname(&ep->fid, name, &length));
		send_message(name, sizeof(name));
	}
}

static void put(uint64_t *buf, size_t size, uint64_t round)
{
	for (size_t i = 0; i < size / sizeof(*buf); i += WORDS_PER_LINE)
		buf[i] = round;
	send_message(buf, size);
}

static void take(uint64_t *buf, size_t size, uint64_t round)
{
	uint64_t wrong = 0;

	receive_message(buf, size);
	for (size_t i = 0; i < size / sizeof(*buf); i += WORDS_PER_LINE)
		wrong |= buf[i] ^ round;
	check(wrong ? -FI_EIO : 0, "a message arrived damaged");
}

static double microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int argc, char **argv)
{
	check(argc == 7 ? 0 : -FI_EINVAL, "usage: usedbuffers server|client PROVIDER PORT SIZE WARMUP ITERATIONS");
	int server = strcmp(argv[1], "server") == 0;
	size_t size = atol(argv[4]);
	long warmup = atol(argv[5]), iterations = atol(argv[6]);
	uint64_t *out = aligned_alloc(4096, size), *in = aligned_alloc(4096, size);
	struct fi_info *info = describe(argv[2], argv[3], server ? FI_SOURCE : 0);
	double start = 0;

	check(out && in ? 0 : -FI_ENOMEM, "aligned_alloc");
	open_endpoint(info);
	meet(server, info);
	for (long round = 0; round < warmup + iterations; round++) {
		if (round == warmup)
			start = microseconds();
		if (server)
			take(in, size, round);
		put(out, size, round);
		if (!server)
			take(in, size, round);
	}
	printf("{\"usec\": %f}\n", (microseconds() - start) / iterations / 2);

	/* The server stays until its last message has been taken. */
	if (server)
		receive_message(in, 1);
	else
		send_message(out, 1);
	CHECK(fi_close(&ep->fid));
	return 0;
}
