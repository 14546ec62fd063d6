package fabric

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Open takes every step from [GetInfo] to an endpoint. For MSG it dials
// h.Dest. Closing the endpoint undoes all the steps.
//
// Providers that were listed by name are tried in turn until one opens.
func Open(ctx context.Context, h Hints) (*Endpoint, error) {
	if h.Type == MSG && strings.TrimSpace(h.Dest) == "" {
		return nil, fault.Invalid("Open dials Hints.Dest for a MSG endpoint, and it is empty; to accept connections use Fabric.Listen")
	}
	var ep *Endpoint
	var failures []error
	err := discover(ctx, h, func(found []Info, listed bool) bool {
		var err error
		ep, err = openEndpoint(ctx, found[0], h)
		failures = append(failures, err)
		return err != nil && listed && ctx.Err() == nil
	})
	if ep != nil || err != nil {
		return ep, err
	}
	return nil, errors.Join(failures...)
}

func openEndpoint(ctx context.Context, info Info, h Hints) (ep *Endpoint, err error) {
	f, err := OpenFabric(info)
	if err != nil {
		return nil, err
	}
	attr := *orZero(h.EndpointAttr)
	d, err := f.OpenDomain(*orZero(h.DomainAttr))
	if err == nil && info.Type == MSG {
		attr.Source = cmp.Or(attr.Source, h.Source)
		ep, _, err = d.Dial(ctx, h.Dest, nil, attr)
	} else if err == nil {
		ep, err = d.OpenEndpoint(attr)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	ep.ownedFabric = f
	return ep, nil
}
