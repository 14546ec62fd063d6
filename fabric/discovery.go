package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/settings"
)

// GetInfo lists the ways to meet h, best first (fi_getinfo). Providers come in the order of their
// list, or else tcp, verbs, ofi, shm, udp; auto only by name. If there is no way, the error matches [ErrNoProvider] and
// gives each provider's reason.
func GetInfo(ctx context.Context, h Hints) ([]Info, error) {
	var all []Info
	err := discover(ctx, h, func(found []Info, _ bool) bool {
		all = append(all, found...)
		return true
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// discover passes each suitable provider's results to yield, for as long as that returns true.
// listed says that somebody asked for the provider by name.
func discover(ctx context.Context, h Hints, yield func(found []Info, listed bool) bool) error {
	if ctx == nil {
		return errNoContext
	}
	if h.Type > DGRAM {
		return fault.Invalid("Hints.Type is %v; it takes RDM, MSG or DGRAM", h.Type)
	}
	if orZero(h.DomainAttr).TLS != nil {
		h.Caps |= CapTLS
	}
	logger, err := settings.Logger()
	if err != nil {
		return err
	}
	warnOfTypos()
	choice, err := newChoice(h.Provider)
	if err != nil {
		return err
	}
	var failure noProviderError
	matched := false
	for _, c := range choice.candidates() {
		found, err := ask(ctx, c, choice, h)
		if err != nil {
			logger.DebugContext(ctx, "provider does not match", "provider", c.String(), "reason", err)
			failure = append(failure, fmt.Errorf("%s: %w", c, err))
			if ctx.Err() != nil {
				return fault.Wrap(c.String(), "discover", "", ctx.Err())
			}
			if errors.Is(err, settings.ErrBad) || fault.IsShortage(err) && !matched { // another provider would only hide that
				return failure[len(failure)-1:]
			}
			continue
		}
		if matched = true; !yield(found, choice.explicit()) {
			break
		}
	}
	if !matched {
		return failure
	}
	return nil
}

func ask(ctx context.Context, c candidate, choice choice, h Hints) ([]Info, error) {
	if err := choice.objection(c); err != nil {
		return nil, err
	}
	r, registered := driver.Lookup(c.name)
	switch {
	case !registered:
		return nil, unknownProvider(c.name)
	case r.Provider == nil:
		return nil, r.Missing
	case r.Extends != "" && !choice.names(c):
		return nil, errors.New("it is used only when it is asked for by name")
	case c.variant != "" && c.name != driver.Bridge:
		return nil, fmt.Errorf("it has no variants; write %q", c.name)
	}
	for _, name := range []string{h.Source, h.Dest} {
		if scheme, _ := netaddr.Split(name); scheme != "" && scheme != cmp.Or(r.Extends, c.name) && !strings.HasPrefix(scheme, "fi_") {
			return nil, fmt.Errorf("%q is a name of another provider", name)
		}
	}
	found, err := askProvider(ctx, r.Provider, driver.Hints{
		Variant: c.variant, Type: driver.EndpointType(h.Type), Caps: driver.Caps(h.Caps),
		Domain: strings.TrimSpace(h.Domain), Source: strings.TrimSpace(h.Source), Dest: strings.TrimSpace(h.Dest),
	})
	if err != nil {
		if c.variant != "" && c.name == driver.Bridge && !strings.Contains(strings.ToLower(choice.hinted.origin+choice.env.origin), c.String()) {
			err = fmt.Errorf("%w (gofabric's own providers are %s)", err, strings.Join(driver.Order, ", "))
		}
		return nil, err
	}
	return suitable(found, choice, h)
}

// suitable keeps the results that have the capabilities, and that no list excludes by their variant.
func suitable(found []driver.Info, choice choice, h Hints) ([]Info, error) {
	var kept []Info
	why := errors.New("it has no domain here")
	for _, inner := range found {
		info := publicInfo(inner)
		info.Dest = strings.TrimSpace(h.Dest)
		if missing := h.Caps &^ info.Caps; missing != 0 {
			why = fmt.Errorf("it lacks the capability %v", missing)
		} else if err := choice.objection(newCandidate(info.Provider)); err != nil {
			why = err
		} else {
			kept = append(kept, info)
		}
	}
	if len(kept) == 0 {
		return nil, why
	}
	return kept, nil
}

func unknownProvider(name string) error {
	if slices.Contains(driver.Order, name) {
		return fmt.Errorf("it is not imported; add %s", importAll)
	}
	return fmt.Errorf("there is no such provider; the nearest of %s is %s (those of C libfabric need a build with -tags ofi)",
		strings.Join(driver.Order, ", "), settings.Nearest(name, driver.Order))
}

const importAll = `import _ "github.com/go-ofi/gofabric/providers/all"`

// noProviderError holds each provider's reason.
type noProviderError []error

func (e noProviderError) Error() string {
	var text strings.Builder
	text.WriteString("gofabric: " + ErrNoProvider.Error())
	if len(e) == 0 {
		text.WriteString(": none is imported; add " + importAll)
	}
	for _, reason := range e {
		text.WriteString("\n  " + reason.Error())
	}
	return text.String()
}

func (e noProviderError) Unwrap() []error { return append([]error{ErrNoProvider}, e...) }
