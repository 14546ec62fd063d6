// Package settings reads the FI_* environment variables.
package settings

import (
	"os"
	"strconv"
	"strings"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Setting describes one variable. It is read each time that it is needed.
type Setting struct {
	Name  string
	Type  string // as fi_info prints it: one of the constants below
	Usage string
}

// The types of settings.
const (
	TypeString  = "String"
	TypeInteger = "Integer"
	TypeBoolean = "Boolean (0/1, on/off, true/false, yes/no)"
)

// Text returns the value without the spaces and quotes around it, or "" if it is not set.
func (s Setting) Text() string {
	text := strings.TrimSpace(os.Getenv(s.Name))
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		text = strings.TrimSpace(text[1 : n-1])
	}
	return text
}

// ErrBad marks the errors of Bad, which discovery reports rather than pass on to another provider.
var ErrBad = fault.Invalid("bad setting")

// Bad reports that the value is none that the setting takes.
func (s Setting) Bad(takes string) error {
	return fault.New(ErrBad, "%s=%q: it takes %s", s.Name, s.Text(), takes)
}

// Int returns the value, which must lie from low to high, or unset.
func (s Setting) Int(unset, low, high int) (int, error) {
	text := s.Text()
	if text == "" {
		return unset, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < low || n > high {
		return 0, s.Bad("a whole number from " + strconv.Itoa(low) + " to " + strconv.Itoa(high))
	}
	return n, nil
}

// Bool returns the value, or unset.
func (s Setting) Bool(unset bool) (bool, error) {
	switch strings.ToLower(s.Text()) {
	case "":
		return unset, nil
	case "1", "on", "true", "yes":
		return true, nil
	case "0", "off", "false", "no":
		return false, nil
	}
	return false, s.Bad("1, on, true or yes, or 0, off, false or no")
}
