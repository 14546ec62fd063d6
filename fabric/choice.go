package fabric

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/settings"
)

// providerList is the value of Hints.Provider or FI_PROVIDER.
type providerList struct {
	origin           string // for errors: the setting and its value
	wanted, excluded []candidate
}

// candidate is a provider, with the part after the colon in "ofi:efa".
type candidate struct{ name, variant string }

func (c candidate) String() string { return strings.TrimSuffix(c.name+":"+c.variant, ":") }

// covers reports whether other is c, or one variant of it.
func (c candidate) covers(other candidate) bool {
	return c.name == other.name && (c.variant == "" || c.variant == other.variant)
}

// parseProviderList reads names between commas or spaces. A caret excludes the names from there on.
func parseProviderList(setting, text string) (providerList, error) {
	list := providerList{origin: fmt.Sprintf("%s=%q", setting, text)}
	names := strings.FieldsFunc(strings.ReplaceAll(strings.ToLower(text), "^", " ^ "),
		func(r rune) bool { return strings.ContainsRune(",[]", r) || settings.IsPadding(r) })
	for i, name := range names {
		names[i] = strings.TrimRight(name, ";") // within a name it joins C's layers, as in "verbs;ofi_rxm"
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	into := &list.wanted
	for i, name := range names {
		if name == "^" && i+1 < len(names) {
			into = &list.excluded
			continue
		}
		if strings.ContainsFunc(name, notInProviderName) || name[0] == ':' {
			return list, fault.Invalid(`%s: it takes names such as "tcp" or "shm,tcp", or exclusions such as "^verbs"`, list.origin)
		}
		if c := newCandidate(name); !slices.Contains(*into, c) {
			*into = append(*into, c)
		}
	}
	return list, nil
}

func notInProviderName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune("_-:;", r)
}

// newCandidate hands a name that only C libfabric could know to the bridge, if that is built in.
func newCandidate(text string) candidate {
	name, variant, _ := strings.Cut(text, ":")
	_, registered := driver.Lookup(name)
	if bridge, _ := driver.Lookup(driver.Bridge); bridge.Provider != nil && !registered && !slices.Contains(driver.Order, name) {
		return candidate{driver.Bridge, text}
	}
	return candidate{name, variant}
}

func (l providerList) allows(c candidate) bool {
	covers := func(entry candidate) bool { return entry.covers(c) }
	return !slices.ContainsFunc(l.excluded, covers) && (len(l.wanted) == 0 || slices.ContainsFunc(l.wanted, covers))
}

// choice is the providers to try, by the hints and the environment together.
type choice struct{ hinted, env providerList }

func newChoice(hint string) (c choice, err error) {
	if c.hinted, err = parseProviderList("Hints.Provider", hint); err == nil {
		c.env, err = parseProviderList(providerSetting.Name, providerSetting.Text())
	}
	return c, err
}

// explicit reports whether somebody wrote a list to try in order.
func (c choice) explicit() bool { return len(c.hinted.wanted)+len(c.env.wanted) > 0 }

// names reports whether such a list has a candidate.
func (c choice) names(to candidate) bool {
	return slices.Contains(c.hinted.wanted, to) || slices.Contains(c.env.wanted, to)
}

// candidates lists all that may be reported on, allowed or not, in the order to try them.
func (c choice) candidates() []candidate {
	var all []candidate
	for _, wanted := range c.hinted.wanted {
		narrowed := slices.DeleteFunc(slices.Clone(c.env.wanted), func(e candidate) bool { return !wanted.covers(e) })
		if len(narrowed) == 0 {
			narrowed = []candidate{wanted}
		}
		all = append(all, narrowed...)
	}
	if len(all) == 0 {
		all = slices.Clone(c.env.wanted)
	}
	for _, r := range driver.Registered() {
		if !slices.ContainsFunc(all, func(c candidate) bool { return c.name == r.Name }) {
			all = append(all, candidate{name: r.Name})
		}
	}
	return all
}

// objection says which list rules a candidate out, if one does.
func (c choice) objection(to candidate) error {
	for _, l := range []providerList{c.hinted, c.env} {
		if !l.allows(to) {
			return fmt.Errorf("left out by %s", l.origin)
		}
	}
	return nil
}
