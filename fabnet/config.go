package fabnet

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
)

// Config says how to reach the network. The zero value takes the provider from the address's scheme or from
// FI_PROVIDER, and otherwise uses tcp.
type Config struct {
	// Provider is as in [fabric.Hints]. Of a list such as "shm,tcp", the first that can dial or listen
	// is used.
	Provider string
	// Domain is an interface, an RDMA device, an address or a subnet. Empty leaves it to the address.
	Domain string
}

// firstThatOpens calls open with the best domain of each provider in turn, as fabric.Open would.
func firstThatOpens[T any](ctx context.Context, c Config, h fabric.Hints, open func(fabric.Info) (T, error)) (opened T, err error) {
	h.Provider, h.Domain, h.Type, h.Caps = c.Provider, c.Domain, fabric.MSG, fabric.CapMsg|fabric.CapTagged
	found, err := fabric.GetInfo(ctx, h)
	if err != nil {
		return opened, err
	}
	found = slices.CompactFunc(found, func(a, b fabric.Info) bool { return a.Provider == b.Provider })
	if !namesProviders(c.Provider) && !namesProviders(os.Getenv("FI_PROVIDER")) {
		found = found[:1]
	}
	var failures []error
	for _, info := range found {
		if opened, err = open(info); err == nil {
			return opened, nil
		}
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	return opened, errors.Join(failures...)
}

func namesProviders(list string) bool {
	wanted, _, _ := strings.Cut(list, "^")
	return strings.TrimSpace(wanted) != ""
}
