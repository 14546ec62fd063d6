package cases

import (
	"os"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var discoveryCases = []stage.Case{
	{
		Name: "discovery/hints", Types: everyType, Cast: stage.Solo, Run: hints,
		Rule: "Every result meets the hints, and a capability that the provider lacks is named in the error.",
	},
	{
		Name: "discovery/no-match", Promise: 12, Types: everyType, Cast: stage.Solo, Run: noMatch,
		Rule: "When nothing matches, the error gives each provider's reason.",
	},
	{
		Name: "discovery/environment", Promise: 12, Types: everyType, Cast: stage.Apart, Run: environment,
		Rule: "FI_PROVIDER selects and excludes, in any letter case. A bad setting is named.",
	},
	{
		Name: "discovery/open", Promise: 10, Types: unconnected, Needs: fabric.CapMsg, Run: openAtOnce,
		Rule: "Open gives an endpoint that is reached at its name, and a name in Hints.Dest picks its provider.",
	},
}

func hints(s *side) {
	h := s.Hints()
	h.Caps = s.Info.Caps
	found, err := fabric.GetInfo(s.Ctx, h)
	s.OK(err)
	for _, info := range found {
		s.True(info.Type == h.Type && h.Caps&^info.Caps == 0 && info.Provider == s.Info.Provider, "the result %+v does not meet %+v", info, h)
	}
	s.True(s.Info.InjectSize >= 8 && s.Info.InjectSize <= s.Info.MaxMsgSize, "the limits are %+v", s.Info)
	for h.Caps = 1; h.Caps <= fabric.CapDeviceMemory; h.Caps <<= 1 {
		// A bridge may have another result that has it.
		if found, err := fabric.GetInfo(s.Ctx, h); err == nil {
			s.True(found[0].Caps&h.Caps != 0, "a result lacks %v", h.Caps)
		} else {
			s.True(!s.Has(h.Caps), "asking for the declared %v gave %v", h.Caps, err)
			s.Is(err, fabric.ErrNoProvider)
			s.Says(err, h.Caps.String())
		}
	}
}

func noMatch(s *side) {
	noProvider, noDevice := s.Hints(), s.Hints()
	noProvider.Provider, noDevice.Domain, noDevice.Source = "nonesuch", "nonesuch0", ""
	for _, h := range []fabric.Hints{noProvider, noDevice} {
		_, err := fabric.GetInfo(s.Ctx, h)
		s.Is(err, fabric.ErrNoProvider)
		s.Says(err, "nonesuch")
		for _, p := range fabric.Providers() {
			s.Says(err, "\n  "+p.Name)
		}
	}
}

func environment(s *side) {
	h := s.Hints()
	h.Provider = ""
	first := func(name, value string) (string, error) {
		s.OK(os.Setenv(name, value))
		defer os.Unsetenv(name) //nolint:errcheck // it was just set
		found, err := fabric.GetInfo(s.Ctx, h)
		if err != nil {
			return "", err
		}
		return found[0].Provider, nil
	}
	s.B(func() {
		for _, value := range []string{s.Config.Provider, " " + strings.ToUpper(s.Config.Provider) + " ", "nonesuch, " + s.Config.Provider} {
			provider, err := first("FI_PROVIDER", value)
			s.OK(err)
			s.Equal("the provider", provider, s.Info.Provider)
		}
		h.Provider = s.Config.Provider
		err := errOf(first("FI_PROVIDER", "^nonesuch,"+s.Config.Provider))
		s.Is(err, fabric.ErrNoProvider)
		s.Says(err, "FI_PROVIDER")
		err = errOf(first("FI_PROVIDER", "a|b"))
		s.Is(err, fabric.ErrInvalid)
		s.Says(err, "FI_PROVIDER")
	})
}

func openAtOnce(s *side) {
	var e *end
	open := func(h fabric.Hints) string {
		e = s.Wrap(fabric.Open(s.Ctx, h))
		s.Cleanup(func() { _ = e.Close() })
		return e.Name()
	}
	name := stage.FromB(s, func() string { return open(s.Hints()) })
	s.A(func() {
		h := s.Hints()
		h.Dest = name
		// A bridge's scheme does not say which of its providers is meant, and auto has tcp's.
		if strings.HasPrefix(name, h.Provider+"://") {
			h.Provider = ""
		}
		open(h)
		s.Equal("the provider", e.Info().Provider, s.Info.Provider)
	})
	e.To = e.Insert(stage.Swap(s, e.Name()))
	greet(s, e)
}
