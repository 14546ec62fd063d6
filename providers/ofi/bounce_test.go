//go:build ofi && linux && cgo

package ofi

import (
	"testing"

	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

func TestManySmallBuffersAreNotAllCopied(t *testing.T) {
	e := &endpoint{domain: &domain{site: &site{attrs: new(libfabric.Info)}}}
	for range 1000 {
		o := &operation{ep: e, buf: make([]byte, 8)}
		if err := o.expose(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(o.conceal)
	}
	mapped := len(e.bounces.slabs) * bouncesPerSlab * bounceSize
	if err := e.bounces.unmap(); err != nil || mapped > 2<<20 {
		t.Errorf("it mapped %d bytes, and unmapping says %v", mapped, err)
	}
}
