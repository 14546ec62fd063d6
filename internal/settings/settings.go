// Package settings reads the FI_* environment variables.
package settings

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Setting describes one variable. It is read each time that it is needed.
type Setting struct {
	Name  string
	Type  string // as fi_info prints it: one of the constants below
	Usage string
	// List says that the value has items between commas, and Bytes that it may have a unit.
	List, Bytes bool
}

// The types of settings.
const (
	TypeString  = "String"
	TypeInteger = "Integer"
	TypeBoolean = "Boolean (0/1, on/off, true/false, yes/no)"
)

// Text returns the value without the spaces and quotes around it, or "" if it is not set. The items of a list
// have only commas between them.
func (s Setting) Text() string {
	text := os.Getenv(s.Name)
	if !s.List {
		return Unquote(text)
	}
	items := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",;[]", r) })
	for i, item := range items {
		items[i] = Unquote(item)
	}
	return strings.Join(slices.DeleteFunc(items, func(item string) bool { return item == "" }), ",")
}

// IsPadding reports whether r is a space or a quote. Files of variables keep quotes that a shell would remove, and
// word processors curl them.
func IsPadding(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'“”‘’`, r) }

// Unquote returns text without the spaces and quotes around it.
func Unquote(text string) string { return strings.TrimFunc(text, IsPadding) }

// word returns a value of one word, in lower case.
func (s Setting) word() string { return strings.ToLower(Unquote(strings.TrimRight(s.Text(), ",;"))) }

var (
	// A point is no separator of thousands here: 1.000 might be either.
	integer   = regexp.MustCompile(`^\+?(\d+|[1-9]\d{0,2}(?:[,_' \x{a0}\x{202f}]\d{3})+) ?([a-z]*)$`)
	notDigit  = regexp.MustCompile(`\D`)
	byteUnits = map[string]uint64{"b": 1, "bytes": 1, "k": 1 << 10, "kb": 1 << 10, "ki": 1 << 10, "kib": 1 << 10}
)

// Value is Text, except that an integer is in plain digits if it can be read.
func (s Setting) Value() string {
	parts := integer.FindStringSubmatch(s.word())
	if s.Type != TypeInteger || parts == nil {
		return s.Text()
	}
	n, err := strconv.ParseUint(notDigit.ReplaceAllString(parts[1], ""), 10, 32)
	switch unit := parts[2]; {
	case err != nil || unit != "" && (!s.Bytes || byteUnits[unit] == 0):
		return s.Text()
	case unit != "":
		n *= byteUnits[unit]
	}
	return strconv.FormatUint(n, 10)
}

// ErrBad marks the errors of Bad, which discovery reports rather than pass on to another provider.
var ErrBad = fault.Invalid("bad setting")

// Bad reports that the value is none that the setting takes.
func (s Setting) Bad(takes string) error {
	return fault.New(ErrBad, "%s=%q: it takes %s", s.Name, s.Text(), takes)
}

// Int returns the value, which must lie from low to high, or unset.
func (s Setting) Int(unset, low, high int) (int, error) {
	text := s.Value()
	if text == "" {
		return unset, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < low || n > high {
		return 0, s.Bad("a whole number from " + strconv.Itoa(low) + " to " + strconv.Itoa(high))
	}
	return n, nil
}

// span is a time of one unit. A comma counts only between thousands, since 1,5ms might be either.
var span = regexp.MustCompile(`^(-?[\d.]+|[1-9]\d{0,2}(?:[,_']\d{3})+)(n|u|µ|μ|m|nano|micro|milli|)s(?:ec(?:ond)?s?)?$`)

// Duration returns the value, which has a unit. Unset, "auto" or "on" it is 0, and "off" or any zero is negative.
func (s Setting) Duration() (time.Duration, error) {
	text := strings.ReplaceAll(s.word(), " ", "")
	switch on, err := s.Bool(true); {
	case text == "auto" || text == "default" || err == nil && on && text != "1":
		return 0, nil
	case text == "never" || text == "none" || text == "-1" || err == nil && !on:
		return -1, nil
	}
	if parts := span.FindStringSubmatch(text); parts != nil {
		text = strings.NewReplacer(",", "", "_", "", "'", "", "nano", "n", "micro", "u", "milli", "m").Replace(parts[1]+parts[2]) + "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, s.Bad(`a time with its unit, such as 200us or 5ms; "off"; or "auto"`)
	}
	return cmp.Or(d, -1), nil
}

// Bool returns the value, or unset.
func (s Setting) Bool(unset bool) (bool, error) {
	switch s.word() {
	case "":
		return unset, nil
	case "1", "on", "true", "yes", "t", "y", "enable", "enabled":
		return true, nil
	case "0", "off", "false", "no", "f", "n", "disable", "disabled":
		return false, nil
	}
	return false, s.Bad("1, on, true or yes, or 0, off, false or no")
}
