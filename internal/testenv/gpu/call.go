//go:build cgo && linux && (amd64 || arm64)

package gpu

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

static int call(const char *name, uint64_t *a) {
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	int (*f)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t) = library ? dlsym(library, name) : NULL;
	return f ? f(a[0], a[1], a[2], a[3], a[4]) : -1;
}
*/
import "C"

import (
	"fmt"
	"runtime"
	"unsafe"
)

// Loadable says whether this build can load a driver.
const Loadable = true

// Call calls the driver as another library in the process would. An argument is an int, a uint64, a *uint64, a []byte,
// an []int32 for a struct, or a string.
func Call(function string, args ...any) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	address := func(p unsafe.Pointer) C.uint64_t {
		pinner.Pin(p)
		return C.uint64_t(uintptr(p))
	}
	var words [5]C.uint64_t
	for i, arg := range args {
		switch arg := arg.(type) {
		case int:
			words[i] = C.uint64_t(arg)
		case uint64:
			words[i] = C.uint64_t(arg)
		case *uint64:
			words[i] = address(unsafe.Pointer(arg))
		case []byte:
			words[i] = address(unsafe.Pointer(&arg[0]))
		case []int32:
			words[i] = address(unsafe.Pointer(&arg[0]))
		case string:
			words[i] = address(unsafe.Pointer(&[]byte(arg + "\x00")[0]))
		default:
			return fmt.Errorf("%s: an argument of type %T", function, arg)
		}
	}
	name := C.CString(function)
	defer C.free(unsafe.Pointer(name))
	if code := C.call(name, &words[0]); code != 0 {
		return fmt.Errorf("%s returned %d", function, code)
	}
	return nil
}
