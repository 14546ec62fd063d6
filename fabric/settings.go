package fabric

import (
	"log/slog"
	"strings"
	"sync"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/settings"
)

var providerSetting = settings.Setting{
	Name: "FI_PROVIDER", Type: settings.TypeString,
	Usage: `The providers to try, in order, such as "shm,tcp"; or those to avoid, such as "^verbs"`,
}

var spinSetting = settings.Setting{
	Name: "FI_SPIN", Type: settings.TypeString,
	Usage: `How long a waiter polls before it sleeps, such as "200us", or "off" (default: it adapts)`,
}

// Setting describes an environment variable that the library reads (fi_param).
type Setting struct {
	Name string
	// Provider is the one that reads it, or "" for the library as a whole.
	Provider string
	// Type and Usage are for people.
	Type, Usage string
	// Value is what it is set to now, as the library reads it: without the spaces and quotes around it, and a
	// number in plain digits. It is "" if the variable is not set.
	Value string
}

// Settings lists the variables of the library and of the imported providers (fi_getparams).
func Settings() []Setting {
	var all []Setting
	add := func(provider string, list ...settings.Setting) {
		for _, s := range list {
			all = append(all, Setting{Name: s.Name, Provider: provider, Type: s.Type, Usage: s.Usage, Value: s.Value()})
		}
	}
	add("", providerSetting, settings.LogLevel, spinSetting)
	for _, r := range driver.Registered() {
		add(r.Name, r.Settings...)
	}
	return all
}

// Provider is an imported provider.
type Provider struct {
	Name string
	// Err is nil if it is built in. Otherwise it says why not, and what to do. One that is built in may
	// still find no device, which [GetInfo] reports.
	Err error
}

// Providers lists the imported providers in their default order (FI_PROV_ATTR_ONLY).
func Providers() []Provider {
	var all []Provider
	for _, r := range driver.Registered() {
		all = append(all, Provider{Name: r.Name, Err: r.Missing})
	}
	return all
}

var warnedOf sync.Map

// warnOfTypos does not depend on FI_LOG_LEVEL, which may be the very name that is misspelt.
func warnOfTypos() {
	var known, prefixes []string
	for _, s := range Settings() {
		known = append(known, s.Name)
	}
	for _, r := range driver.Registered() {
		if r.Name != driver.Bridge { // FI_OFI_RXM_* and the like are C's
			prefixes = append(prefixes, "FI_"+strings.ToUpper(r.Name)+"_")
		}
	}
	for _, typo := range settings.Typos(known, prefixes) {
		if _, again := warnedOf.LoadOrStore(typo.Name, struct{}{}); !again {
			slog.Warn("gofabric: unknown setting has no effect", "name", typo.Name, "nearest", typo.Nearest)
		}
	}
}
