package runner

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

// discover returns all that a list of providers offers, of every type.
func discover(ctx context.Context, list string) (all []fabric.Info, err error) {
	for _, t := range []fabric.EndpointType{fabric.RDM, fabric.MSG, fabric.DGRAM} {
		found, typeErr := fabric.GetInfo(ctx, fabric.Hints{Provider: list, Type: t})
		all, err = append(all, found...), cmp.Or(err, typeErr)
	}
	if len(all) > 0 {
		return all, nil
	}
	return nil, err
}

// chooseProviders returns the providers to test. Each that is asked for by name must be available. If none
// is, it says why the others are left out.
func chooseProviders(ctx context.Context, list string) (names []string, err error) {
	lists := cli.Items(list)
	if len(lists) == 0 || strings.ContainsAny(list, "^;") { // which mean something only in the whole
		lists = []string{list}
	}
	for _, one := range lists {
		found, err := discover(ctx, one)
		if err != nil {
			return nil, err
		}
		for _, info := range found {
			if !slices.Contains(names, info.Provider) {
				names = append(names, info.Provider)
			}
		}
	}
	if list == "" {
		for _, p := range fabric.Providers() {
			if _, err := discover(ctx, p.Name); err != nil {
				say("not testing %v", firstReason(err))
			}
		}
	}
	return names, nil
}

// firstReason returns what a failed discovery says of the first provider that it tried.
func firstReason(err error) error {
	var all interface{ Unwrap() []error }
	if errors.As(err, &all) && len(all.Unwrap()) > 1 && errors.Is(all.Unwrap()[0], fabric.ErrNoProvider) {
		return all.Unwrap()[1]
	}
	return err
}

// hostFor returns the address at which to test a provider: the one that the user gave, or else that of the
// control connection, or else, if the provider has no device there, its own choice.
func hostFor(ctx context.Context, provider, given, control string) (string, error) {
	host := cmp.Or(given, control)
	_, err := stage.Offers(ctx, stage.Config{Provider: provider, Host: host})
	if err == nil || given != "" {
		return host, firstReason(err)
	}
	found, _ := discover(ctx, provider)
	for _, info := range found {
		_, address, _ := strings.Cut(info.Source, "://")
		if host, _, splitErr := net.SplitHostPort(cmp.Or(address, info.Source)); splitErr == nil && host != "" {
			return host, nil
		}
	}
	return "", firstReason(err)
}
