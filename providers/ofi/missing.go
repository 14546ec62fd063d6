//go:build !(ofi && linux && cgo)

package ofi

import (
	"errors"
	"runtime"

	"github.com/go-ofi/gofabric/internal/driver"
)

func init() {
	why := "it is not built in; install libfabric-dev and a C compiler, and build with CGO_ENABLED=1 and -tags ofi"
	if runtime.GOOS != "linux" {
		why = "it needs Linux, and there a build with cgo and -tags ofi"
	}
	driver.Register(driver.Registration{Name: scheme, Missing: errors.New(why)})
}
