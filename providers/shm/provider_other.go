//go:build !linux

package shm

import (
	"runtime"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

func init() {
	driver.Register(driver.Registration{
		Name:    providerName,
		Missing: fault.New(fault.ErrUnsupported, "it needs Linux, and this is %s; use tcp on 127.0.0.1", runtime.GOOS),
	})
}
