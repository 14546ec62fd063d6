package group

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-ofi/gofabric/fabric"
)

// environment looks up variables.
type environment func(name string) string

// unquote drops the spaces and quotes that a file of variables keeps, where a shell would not.
func unquote(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\"'“”‘’\ufeff", r) })
}

func (e environment) text(name string) string { return unquote(e(name)) }

var afterValue = regexp.MustCompile(`[,;]?(\s+#.*)?\s*$`)

// word is text for a value that can have no comment in it, and no comma at its end.
func (e environment) word(name string) string {
	return unquote(afterValue.ReplaceAllString(e.text(name), ""))
}

var (
	// A point with three digits may separate thousands, or not.
	wholeNumber = regexp.MustCompile(`^\+?(\d+|[1-9]\d{0,2}(?:[,_' \x{a0}\x{202f}]\d{3})+)(?:\.00?)?$`)
	notDigit    = regexp.MustCompile(`\D`)
	unexpanded  = regexp.MustCompile("[$`]|{{|^%\\w+%$")
)

// number reads a variable that must be set, because another is.
func (e environment) number(name, because string) (int, error) {
	word := e.word(name)
	if word == "" {
		return 0, errorf(fabric.ErrInvalid, "%s is set, but %s is not", because, name)
	}
	if parts := wholeNumber.FindStringSubmatch(word); parts != nil {
		if n, err := strconv.ParseUint(notDigit.ReplaceAllString(parts[1], ""), 10, 31); err == nil {
			return int(n), nil
		}
	}
	return 0, errorf(fabric.ErrInvalid, "%s=%q is not a number from 0 up%s", name, e(name), hint(word))
}

// hint explains the usual ways in which a script leaves something else where a value belongs.
func hint(value string) string {
	switch {
	case unexpanded.MatchString(value):
		return "; nothing has expanded it"
	case strings.HasPrefix(value, "tcp://"):
		return "; Kubernetes sets such a variable for a Service of the same name"
	case strings.Contains(value, "(x"):
		return "; that is Slurm's count for each node"
	}
	return ""
}
