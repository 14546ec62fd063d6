//go:build !(verbs && cgo && linux)

package verbs

import (
	"errors"
	"runtime"

	"github.com/go-ofi/gofabric/internal/driver"
)

func init() {
	missing := errors.New("it is not built in; install the headers of rdma-core (on Debian, libibverbs-dev and " +
		"librdmacm-dev), and build with CGO_ENABLED=1 and -tags verbs")
	if runtime.GOOS != "linux" {
		missing = errors.New("it needs Linux, and a build there with CGO_ENABLED=1 and -tags verbs")
	}
	driver.Register(driver.Registration{Name: scheme, Missing: missing, Settings: allSettings})
}
