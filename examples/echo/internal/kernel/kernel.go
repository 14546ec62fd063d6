//go:build cgo && linux

// Package kernel is echo's own CUDA code, where another program would have its model. It finds the driver's functions
// at run time only so that the example builds without the toolkit. Call it within cuda.Device.Do.
package kernel

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))dlsym(driver, #name))

static void *driver, *module, *function, *stream;

static int load(const char *ptx) {
	driver = dlopen("libcuda.so.1", RTLD_NOW);
	return DRIVER(cuModuleLoadData, void **, const void *)(&module, ptx)
		?: DRIVER(cuModuleGetFunction, void **, void *, const char *)(&function, module, "invert")
		?: DRIVER(cuStreamCreate, void **, unsigned)(&stream, 1); // CU_STREAM_NON_BLOCKING
}

static int invert(uint64_t frame, unsigned size) {
	void *parameters[] = {&frame, &size};
	return DRIVER(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **)
			(function, size / 256 + 1, 1, 1, 256, 1, 1, 0, stream, parameters, NULL)
		?: DRIVER(cuStreamSynchronize, void *)(stream); // a send would not wait for the kernel
}

static int unload(void) {
	return DRIVER(cuStreamDestroy_v2, void *)(stream) ?: DRIVER(cuModuleUnload, void *)(module);
}
*/
import "C"

import (
	_ "embed"
	"fmt"
	"unsafe"
)

//go:embed invert.ptx
var ptx string

// Load compiles the kernel.
func Load() error {
	text := C.CString(ptx)
	defer C.free(unsafe.Pointer(text))
	return failure("load", C.load(text))
}

// Invert inverts each byte of a frame, and returns when that is done.
func Invert(frame uintptr, size int) error {
	return failure("run", C.invert(C.uint64_t(frame), C.unsigned(size)))
}

// Unload undoes Load.
func Unload() error { return failure("unload", C.unload()) }

func failure(op string, code C.int) error {
	if code != 0 {
		return fmt.Errorf("cannot %s the kernel: CUDA error %d", op, code)
	}
	return nil
}
