//go:build !linux

package udp

import "github.com/go-ofi/gofabric/internal/progress"

var newTransport = func(loop *progress.Loop) (transport, error) { return newNetTransport(loop), nil }
