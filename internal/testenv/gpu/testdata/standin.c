// A stand-in for libcuda.so.1 that is stricter than the real one. Where the real one would return an error for a
// programming mistake, or get away with it by luck, this one says what was wrong and aborts.
//
//   - Device addresses are not accessible to the CPU, and are never used twice.
//   - Work in a stream happens only when somebody waits for it, and no further than they wait.
//   - Pageable memory may be in a stream only until its thread pops the context, which ends a cgo call.
//   - Device handles differ from ordinals.
//
// STANDIN_DEVICES and STANDIN_VERSION override its two devices and CUDA 12.4. It keeps a line of counts in a file in
// the folder STANDIN_LEDGERS, because a Go program exits without running C's destructors.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef unsigned long long address;

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, ECC_UNCORRECTABLE = 214, NOT_FOUND = 500 };
enum { MAX_DEVICES = 8, FIRST_HANDLE = 40, MAX_DEPTH = 8, CAPACITY = 1 << 30 };

// Rules, failures on demand, and the ledger.

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread const char *call;
static int devices = -1, failure;
static char failing[64];

#define REQUIRE(rule, complaint) ((rule) ? (void)0 : (fprintf(stderr, "stand-in driver: %s: %s\n", call, complaint), abort()))

static void unlock(int *unused) { pthread_mutex_unlock(&lock); }

#define LOCK() \
	call = __func__; \
	__attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

static int injected(void) {
	if (strcmp(failing, call))
		return 0;
	failing[0] = 0;
	return failure;
}

#define ENTER() \
	LOCK(); \
	REQUIRE(devices >= 0, "cuInit has not succeeded")

// ENTER_FALLIBLE is for a call that has no effect if it fails. A wait reports its failure after the work.
#define ENTER_FALLIBLE() \
	ENTER(); \
	if (injected()) \
	return failure

// standInFail makes the next call of a function return code.
int standInFail(const char *function, int code) {
	LOCK();
	snprintf(failing, sizeof failing, "%s", function);
	failure = code;
	return 0;
}

typedef enum { CONTEXT, MEMORY, PINNED, STREAM, EVENT, MODULE, KINDS } kind;
static int ledger = -1, live[KINDS], copies, kernels;

static void record(void) {
	char line[256];
	int n = snprintf(line, sizeof line, "contexts %9d memory %9d pinned %9d streams %9d events %9d modules %9d copies %9d kernels %9d\n",
		live[CONTEXT], live[MEMORY], live[PINNED], live[STREAM], live[EVENT], live[MODULE], copies, kernels);
	REQUIRE(ledger < 0 || pwrite(ledger, line, n, 0) == n, "the ledger cannot be written");
}

// Objects. A handle points to one, and none is freed, so that a stale handle is always recognised.

typedef struct object {
	struct object *next, *context;
	kind kind;
	int device, retains; // retains is for a primary context
	address start;       // memory has size bytes, of which the first mapped are backed by bytes
	size_t size, mapped;
	char *bytes;
	int busy;                   // the unfinished work that uses this memory
	struct work *first, **last; // a stream's unfinished work
	long queued, done;          // a stream counts its work. An event stands after the first queued of its stream's
	struct object *stream;
} object;

static object *objects, *primaries[MAX_DEVICES];
static __thread object *stack[MAX_DEPTH];
static __thread int depth;

static object *current(void) {
	REQUIRE(depth > 0, "this thread has no current context");
	return stack[depth - 1];
}

static object *create(kind k, object *context) {
	object *o = calloc(1, sizeof *o);
	*o = (object){.next = objects, .context = context, .kind = k, .device = context ? context->device : 0, .last = &o->first};
	live[k]++;
	record();
	return objects = o;
}

static void destroy(object *dead) {
	REQUIRE(!dead->busy && !dead->first, "it is in use by work that nobody has waited for");
	for (object **o = &objects; *o;) {
		REQUIRE((*o)->context != dead, "the context still has memory, streams, events or modules");
		if (*o == dead)
			*o = dead->next;
		else
			o = &(*o)->next;
	}
	free(dead->bytes);
	live[dead->kind]--;
	record();
}

static object *in_context(object *o) {
	REQUIRE(o->context ? o->context == current() : o->device == current()->device, "it belongs to another context than the current one");
	return o;
}

static object *find(object *handle, kind k) {
	object *o = objects;
	while (o && o != handle)
		o = o->next;
	REQUIRE(o && o->kind == k, "the handle is null, destroyed or of another kind");
	return k == CONTEXT ? o : in_context(o);
}

static object *containing(address a) {
	object *o = objects;
	while (o && (a < o->start || a - o->start >= o->size))
		o = o->next;
	return o;
}

// The driver and its devices.

static int setting(const char *name, int fallback) { return getenv(name) ? atoi(getenv(name)) : fallback; }

int cuInit(unsigned flags) {
	LOCK();
	REQUIRE(!flags, "the flags must be 0");
	if (injected())
		return failure;
	const char *folder = getenv("STANDIN_LEDGERS");
	if (devices < 0 && folder && *folder) {
		char path[4096];
		snprintf(path, sizeof path, "%s/XXXXXX", folder);
		REQUIRE((ledger = mkostemp(path, O_CLOEXEC)) >= 0, "the ledger cannot be created");
		record();
	}
	devices = setting("STANDIN_DEVICES", 2);
	return 0;
}

int cuDriverGetVersion(int *version) {
	ENTER_FALLIBLE();
	*version = setting("STANDIN_VERSION", 12040);
	return 0;
}

int cuGetErrorName(int code, const char **name) {
	*name = code == ECC_UNCORRECTABLE ? "CUDA_ERROR_ECC_UNCORRECTABLE" : NULL;
	return *name ? 0 : INVALID_VALUE;
}

int cuGetErrorString(int code, const char **text) {
	*text = code == ECC_UNCORRECTABLE ? "damaged memory" : NULL;
	return *text ? 0 : INVALID_VALUE;
}

int cuDeviceGetCount(int *count) {
	ENTER_FALLIBLE();
	*count = devices;
	return 0;
}

int cuDeviceGet(int *device, int ordinal) {
	ENTER_FALLIBLE();
	*device = FIRST_HANDLE + ordinal;
	return ordinal < 0 || ordinal >= devices ? INVALID_DEVICE : 0;
}

static int ordinal_of(int device) {
	REQUIRE(device >= FIRST_HANDLE && device < FIRST_HANDLE + devices, "the device is not from cuDeviceGet");
	return device - FIRST_HANDLE;
}

// Contexts.

static object *create_context(int device) {
	object *context = create(CONTEXT, NULL);
	context->device = ordinal_of(device);
	return context;
}

static void push(object *context) {
	REQUIRE(depth < MAX_DEPTH, "contexts are pushed and not popped");
	stack[depth++] = find(context, CONTEXT);
}

int cuDevicePrimaryCtxRetain(object **context, int device) {
	ENTER_FALLIBLE();
	object **primary = &primaries[ordinal_of(device)];
	if (!*primary)
		*primary = create_context(device);
	(*context = *primary)->retains++;
	return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
	ENTER();
	object **primary = &primaries[ordinal_of(device)];
	REQUIRE(*primary, "the context is not retained");
	if (!--(*primary)->retains) {
		destroy(*primary);
		*primary = NULL;
	}
	return 0;
}

int cuCtxCreate_v2(object **context, unsigned flags, int device) {
	ENTER();
	push(*context = create_context(device));
	return 0;
}

int cuCtxDestroy_v2(object *context) {
	ENTER();
	destroy(find(context, CONTEXT));
	depth -= depth > 0 && current() == context;
	return 0;
}

int cuCtxPushCurrent_v2(object *context) {
	ENTER_FALLIBLE();
	push(context);
	return 0;
}

static __thread object *pageable_stream;
static __thread long pageable_until;

int cuCtxPopCurrent_v2(object **context) {
	ENTER();
	REQUIRE(!pageable_stream || pageable_stream->done >= pageable_until, "a copy of pageable memory was left unfinished");
	*context = current();
	depth--;
	return 0;
}

int cuCtxGetCurrent(object **context) {
	ENTER();
	*context = depth ? current() : NULL;
	return 0;
}

// Memory.

static object *reserve(object *context, size_t size) {
	void *start = mmap(NULL, size + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(size && start != MAP_FAILED, "the size is 0, or there are no addresses left");
	object *m = create(MEMORY, context);
	m->start = (address)start, m->size = size;
	return m;
}

static address back(object *m, size_t size) {
	m->bytes = memset(malloc(m->mapped = size), 0xa5, size);
	return m->start;
}

static object *allocation(address a, kind k) {
	object *m = containing(a);
	REQUIRE(m && m->kind == k && m->start == a, "the address is not the start of such an allocation");
	return m;
}

int cuMemAlloc_v2(address *a, size_t size) {
	ENTER_FALLIBLE();
	if (size > CAPACITY)
		return OUT_OF_MEMORY;
	*a = back(reserve(current(), size), size);
	return 0;
}

// A pool's memory belongs to a device, and to no context.
int cuMemAllocAsync(address *a, size_t size, object *stream) {
	ENTER();
	object *m = reserve(NULL, size);
	m->device = find(stream, STREAM)->device;
	*a = back(m, size);
	return 0;
}

int cuMemFree_v2(address a) {
	ENTER();
	destroy(in_context(allocation(a, MEMORY)));
	return 0;
}

int cuMemHostAlloc(void **host, size_t size, unsigned flags) {
	ENTER_FALLIBLE();
	REQUIRE(size && !flags, "the size is 0, or there are flags");
	object *m = create(PINNED, current());
	*host = m->bytes = memset(malloc(size), 0x5a, size);
	m->start = (address)m->bytes, m->size = m->mapped = size;
	return 0;
}

int cuMemFreeHost(void *host) {
	ENTER();
	destroy(in_context(allocation((address)host, PINNED)));
	return 0;
}

// Virtual memory, with one mapping at the start of each reservation. A physical allocation's handle is its device.

typedef struct {
	int type, handle_types, location_type, location_id;
} allocation_properties;

int cuMemAddressReserve(address *a, size_t size, size_t alignment, address wanted, unsigned long long flags) {
	ENTER();
	*a = reserve(NULL, size)->start;
	return 0;
}

int cuMemCreate(unsigned long long *handle, size_t size, const allocation_properties *p, unsigned long long flags) {
	*handle = p->location_id;
	return 0;
}

int cuMemMap(address a, size_t size, size_t offset, unsigned long long handle, unsigned long long flags) {
	ENTER();
	object *m = allocation(a, MEMORY);
	m->device = handle;
	back(m, size);
	return 0;
}

int cuMemSetAccess(address a, size_t size, const void *descriptions, size_t count) { return 0; }

int cuMemRelease(unsigned long long handle) { return 0; }

int cuMemUnmap(address a, size_t size) {
	ENTER();
	allocation(a, MEMORY)->mapped = 0;
	return 0;
}

int cuMemAddressFree(address a, size_t size) {
	ENTER();
	destroy(allocation(a, MEMORY));
	return 0;
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **answers, address a) {
	ENTER_FALLIBLE();
	object unknown = {.kind = KINDS, .device = -2}, *m = containing(a) ?: &unknown;
	for (unsigned i = 0; i < count; i++) {
		switch (attributes[i]) {
		case 1: *(object **)answers[i] = m->context; break;
		case 2: *(unsigned *)answers[i] = m->kind == PINNED ? 1 : m->kind == MEMORY ? 2 : 0; break;
		case 8: *(unsigned *)answers[i] = 0; break;
		case 9: *(int *)answers[i] = m->device; break;
		case 11: *(address *)answers[i] = m->start; break;
		case 12: *(size_t *)answers[i] = m->size; break;
		case 13: *(_Bool *)answers[i] = a - m->start < m->mapped; break;
		default: REQUIRE(0, "the stand-in lacks this attribute");
		}
	}
	return 0;
}

// Streams, events and copies.

typedef struct work {
	struct work *next;
	char *to;
	const char *from; // NULL for the kernel
	size_t size;
	object *device, *host; // host is NULL unless it is pinned
} work;

static void enqueue(object *stream, work w) {
	*stream->last = memcpy(malloc(sizeof w), &w, sizeof w);
	stream->last = &(*stream->last)->next;
	stream->queued++;
	w.device->busy++;
	if (w.host)
		w.host->busy++;
	else if (w.from)
		pageable_stream = stream, pageable_until = stream->queued;
}

static int finish(object *stream, long until) {
	for (; stream->done < until; stream->done++) {
		work *w = stream->first;
		if (w->from)
			memcpy(w->to, w->from, w->size);
		else
			for (size_t i = 0; i < w->size; i++)
				w->to[i] = ~w->to[i];
		++*(w->from ? &copies : &kernels);
		w->device->busy--;
		if (w->host)
			w->host->busy--;
		if (!(stream->first = w->next))
			stream->last = &stream->first;
		free(w);
	}
	record();
	return injected();
}

static work on_device(address a, size_t size) {
	object *m = containing(a);
	REQUIRE(m && m->kind == MEMORY, "the address is not device memory");
	REQUIRE(size <= m->mapped && a - m->start <= m->mapped - size, "it runs past the end of the device memory");
	return (work){.to = in_context(m)->bytes + (a - m->start), .size = size, .device = m};
}

static work between(address a, const void *host, size_t size) {
	work w = on_device(a, size);
	if ((w.host = containing((address)host))) {
		REQUIRE(in_context(w.host)->kind == PINNED, "the host's address is device memory");
		REQUIRE(size <= w.host->start + w.host->size - (address)host, "it runs past the end of the pinned memory");
	}
	return w;
}

int cuMemcpyHtoDAsync_v2(address to, const void *from, size_t size, object *stream) {
	ENTER_FALLIBLE();
	work w = between(to, from, size);
	w.from = from;
	enqueue(find(stream, STREAM), w);
	return 0;
}

int cuMemcpyDtoHAsync_v2(void *to, address from, size_t size, object *stream) {
	ENTER_FALLIBLE();
	work w = between(from, to, size);
	w.from = w.to, w.to = to;
	enqueue(find(stream, STREAM), w);
	return 0;
}

int cuStreamCreate(object **stream, unsigned flags) {
	ENTER_FALLIBLE();
	REQUIRE(flags == 1, "the stream would wait for the default one");
	*stream = create(STREAM, current());
	return 0;
}

int cuStreamSynchronize(object *stream) {
	ENTER();
	find(stream, STREAM);
	return finish(stream, stream->queued);
}

int cuStreamDestroy_v2(object *stream) {
	ENTER();
	destroy(find(stream, STREAM));
	return 0;
}

int cuEventCreate(object **event, unsigned flags) {
	ENTER_FALLIBLE();
	*event = create(EVENT, current());
	return 0;
}

int cuEventRecord(object *event, object *stream) {
	ENTER_FALLIBLE();
	find(event, EVENT)->stream = find(stream, STREAM);
	event->queued = stream->queued;
	return 0;
}

int cuEventSynchronize(object *event) {
	ENTER();
	REQUIRE(find(event, EVENT)->stream, "the event was never recorded");
	return finish(event->stream, event->queued);
}

int cuEventDestroy_v2(object *event) {
	ENTER();
	destroy(find(event, EVENT));
	return 0;
}

// Kernels. The stand-in does not run PTX. It knows one kernel by name, in which each thread inverts one byte.

int cuModuleLoadData(object **module, const void *image) {
	ENTER_FALLIBLE();
	(*module = create(MODULE, current()))->bytes = strdup(image);
	return 0;
}

int cuModuleGetFunction(object **function, object *module, const char *name) {
	ENTER();
	*function = find(module, MODULE);
	return strcmp(name, "invert") || !strstr(module->bytes, ".entry invert(") ? NOT_FOUND : 0;
}

int cuModuleUnload(object *module) {
	ENTER();
	destroy(find(module, MODULE));
	return 0;
}

int cuLaunchKernel(object *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
	unsigned block_z, unsigned shared, object *stream, void **parameters, void **extra) {
	ENTER_FALLIBLE();
	find(function, MODULE);
	REQUIRE(grid_x && block_x && block_x <= 1024 && grid_y * grid_z * block_y * block_z == 1 && !extra, "the launch has a bad shape");
	size_t size = *(unsigned *)parameters[1], threads = (size_t)grid_x * block_x;
	enqueue(find(stream, STREAM), on_device(*(address *)parameters[0], size < threads ? size : threads));
	return 0;
}
