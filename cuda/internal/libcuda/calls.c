//go:build cgo && linux && (amd64 || arm64)

#include <dlfcn.h>

#include "calls.h"

// What follows is as much of the driver's ABI as we use, so that the build needs no toolkit.

typedef int CUresult, CUdevice, CUpointer_attribute;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;

enum {
	STREAM_NON_BLOCKING = 1,
	EVENT_DISABLE_TIMING = 2,

	POINTER_ATTRIBUTE_CONTEXT = 1,
	POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
	POINTER_ATTRIBUTE_IS_MANAGED = 8,
	POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
	POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
	POINTER_ATTRIBUTE_RANGE_SIZE = 12,
	POINTER_ATTRIBUTE_MAPPED = 13,
};

// The suffixes matter. A name without its _v2 is an older function, such as one that takes 32-bit pointers.
#define FUNCTIONS(F) \
	F(cuInit, , (unsigned)) \
	F(cuDriverGetVersion, , (int *)) \
	F(cuGetErrorName, , (CUresult, const char **)) \
	F(cuGetErrorString, , (CUresult, const char **)) \
	F(cuDeviceGetCount, , (int *)) \
	F(cuDeviceGet, , (CUdevice *, int)) \
	F(cuDevicePrimaryCtxRetain, , (CUcontext *, CUdevice)) \
	F(cuDevicePrimaryCtxRelease, _v2, (CUdevice)) \
	F(cuCtxPushCurrent, _v2, (CUcontext)) \
	F(cuCtxPopCurrent, _v2, (CUcontext *)) \
	F(cuPointerGetAttributes, , (unsigned, CUpointer_attribute *, void **, CUdeviceptr)) \
	F(cuMemAlloc, _v2, (CUdeviceptr *, size_t)) \
	F(cuMemFree, _v2, (CUdeviceptr)) \
	F(cuMemHostAlloc, , (void **, size_t, unsigned)) \
	F(cuMemFreeHost, , (void *)) \
	F(cuMemcpyHtoDAsync, _v2, (CUdeviceptr, const void *, size_t, CUstream)) \
	F(cuMemcpyDtoHAsync, _v2, (void *, CUdeviceptr, size_t, CUstream)) \
	F(cuStreamCreate, , (CUstream *, unsigned)) \
	F(cuStreamSynchronize, , (CUstream)) \
	F(cuStreamDestroy, _v2, (CUstream)) \
	F(cuEventCreate, , (CUevent *, unsigned)) \
	F(cuEventRecord, , (CUevent, CUstream)) \
	F(cuEventSynchronize, , (CUevent)) \
	F(cuEventDestroy, _v2, (CUevent))

#define DECLARE(name, suffix, parameters) static CUresult(*name) parameters;
FUNCTIONS(DECLARE)

static const char *lacks;

const char *gfcu_open(void) {
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return dlerror();
#define FIND(name, suffix, parameters) \
	if (!(name = dlsym(library, #name #suffix)) && !lacks) \
		lacks = #name #suffix;
	FUNCTIONS(FIND)
	return NULL;
}

const char *gfcu_lacks(void) { return lacks; }

const char *gfcu_error_name(int code) {
	const char *name;
	return cuGetErrorName(code, &name) ? NULL : name;
}

const char *gfcu_error_text(int code) {
	const char *text;
	return cuGetErrorString(code, &text) ? NULL : text;
}

static int succeeded(outcome *o, const char *call, CUresult code) {
	if (code && !o->code)
		o->code = code, o->call = call;
	return !code;
}

#define CALL(o, name, ...) succeeded(o, #name, name(__VA_ARGS__))

static int enter(outcome *o, uint64_t context) { return CALL(o, cuCtxPushCurrent, (CUcontext)context); }

static void leave(outcome *o) {
	CUcontext popped;
	CALL(o, cuCtxPopCurrent, &popped);
}

outcome gfcu_start(void) {
	outcome o = {0};
	int version;
	if (CALL(&o, cuInit, 0) && CALL(&o, cuDriverGetVersion, &version))
		o.value = version;
	return o;
}

outcome gfcu_count(void) {
	outcome o = {0};
	int count;
	if (CALL(&o, cuDeviceGetCount, &count))
		o.value = count;
	return o;
}

outcome gfcu_retain(int ordinal) {
	outcome o = {0};
	CUdevice device;
	CUcontext context;
	if (CALL(&o, cuDeviceGet, &device, ordinal) && CALL(&o, cuDevicePrimaryCtxRetain, &context, device))
		o.value = (uint64_t)context;
	return o;
}

outcome gfcu_release(int ordinal) {
	outcome o = {0};
	CUdevice device;
	if (CALL(&o, cuDeviceGet, &device, ordinal))
		CALL(&o, cuDevicePrimaryCtxRelease, device);
	return o;
}

outcome gfcu_locate(uint64_t pointer, placement *p) {
	outcome o = {0};
	CUpointer_attribute wanted[] = {
		POINTER_ATTRIBUTE_CONTEXT, POINTER_ATTRIBUTE_RANGE_START_ADDR, POINTER_ATTRIBUTE_RANGE_SIZE,
		POINTER_ATTRIBUTE_MEMORY_TYPE, POINTER_ATTRIBUTE_MAPPED, POINTER_ATTRIBUTE_IS_MANAGED,
		POINTER_ATTRIBUTE_DEVICE_ORDINAL,
	};
	void *answers[] = {&p->context, &p->start, &p->size, &p->type, &p->mapped, &p->managed, &p->ordinal};
	CALL(&o, cuPointerGetAttributes, sizeof wanted / sizeof *wanted, wanted, answers, pointer);
	return o;
}

outcome gfcu_push(uint64_t context) {
	outcome o = {0};
	enter(&o, context);
	return o;
}

outcome gfcu_pop(void) {
	outcome o = {0};
	leave(&o);
	return o;
}

outcome gfcu_alloc(uint64_t context, size_t size) {
	outcome o = {0};
	CUdeviceptr pointer;
	if (!enter(&o, context))
		return o;
	if (CALL(&o, cuMemAlloc, &pointer, size))
		o.value = pointer;
	leave(&o);
	return o;
}

outcome gfcu_free(uint64_t context, uint64_t pointer) {
	outcome o = {0};
	if (!enter(&o, context))
		return o;
	CALL(&o, cuMemFree, pointer);
	leave(&o);
	return o;
}

outcome gfcu_alloc_host(uint64_t context, size_t size) {
	outcome o = {0};
	if (!enter(&o, context))
		return o;
	CALL(&o, cuMemHostAlloc, &o.host, size, 0);
	leave(&o);
	return o;
}

outcome gfcu_free_host(uint64_t context, void *host) {
	outcome o = {0};
	if (!enter(&o, context))
		return o;
	CALL(&o, cuMemFreeHost, host);
	leave(&o);
	return o;
}

outcome gfcu_open_stream(uint64_t context) {
	outcome o = {0};
	CUstream stream;
	if (!enter(&o, context))
		return o;
	if (CALL(&o, cuStreamCreate, &stream, STREAM_NON_BLOCKING))
		o.value = (uint64_t)stream;
	leave(&o);
	return o;
}

outcome gfcu_close_stream(uint64_t context, uint64_t stream) {
	outcome o = {0};
	if (!enter(&o, context))
		return o;
	CALL(&o, cuStreamSynchronize, (CUstream)stream); // destroying it would leave its copies running
	CALL(&o, cuStreamDestroy, (CUstream)stream);
	leave(&o);
	return o;
}

static int enqueue(outcome *o, CUstream stream, int to_device, CUdeviceptr pointer, void *host, size_t size) {
	if (to_device)
		return CALL(o, cuMemcpyHtoDAsync, pointer, host, size, stream);
	return CALL(o, cuMemcpyDtoHAsync, host, pointer, size, stream);
}

// The plain cuMemcpyHtoD will not do: it may return before the bytes have arrived, and it waits for the default stream.
outcome gfcu_copy(uint64_t context, uint64_t stream, int to_device, uint64_t pointer, void *host, size_t size) {
	outcome o = {0};
	if (!enter(&o, context))
		return o;
	if (enqueue(&o, (CUstream)stream, to_device, pointer, host, size))
		CALL(&o, cuStreamSynchronize, (CUstream)stream);
	leave(&o);
	return o;
}

outcome gfcu_start_copy(uint64_t context, uint64_t stream, int to_device, uint64_t pointer, void *host, size_t size) {
	outcome o = {0};
	CUevent event;
	if (!enter(&o, context))
		return o;
	if (CALL(&o, cuEventCreate, &event, EVENT_DISABLE_TIMING)) {
		if (enqueue(&o, (CUstream)stream, to_device, pointer, host, size) && !CALL(&o, cuEventRecord, event, (CUstream)stream))
			CALL(&o, cuStreamSynchronize, (CUstream)stream); // the caller takes its memory back on an error
		if (o.code)
			CALL(&o, cuEventDestroy, event);
		else
			o.value = (uint64_t)event;
	}
	leave(&o);
	return o;
}

outcome gfcu_finish_copy(uint64_t context, uint64_t event) {
	outcome o = {0};
	if (!enter(&o, context))
		return o;
	CALL(&o, cuEventSynchronize, (CUevent)event);
	CALL(&o, cuEventDestroy, (CUevent)event);
	leave(&o);
	return o;
}
