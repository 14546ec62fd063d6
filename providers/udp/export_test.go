package udp

import (
	"testing"

	"github.com/go-ofi/gofabric/internal/progress"
)

// UsePortableTransport makes the test's domains use the transport of macOS and Windows.
func UsePortableTransport(t *testing.T) {
	native := newTransport
	newTransport = func(loop *progress.Loop) (transport, error) { return newNetTransport(loop), nil }
	t.Cleanup(func() { newTransport = native })
}
