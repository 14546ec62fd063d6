// Package cli is what the command-line programs have in common: flag values that accept what people
// type, usage errors, and exit statuses.
package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/go-ofi/gofabric/fabric"
)

// ErrHelp says that Parse printed the usage, as it was asked to.
var ErrHelp = pflag.ErrHelp

// boolValues is what pflag shows after every switch, where it is only noise.
const boolValues = "[=true|false]"

// Flags is a program's command line.
type Flags struct {
	*pflag.FlagSet
	synopsis string
}

// NewFlags returns an empty set. The synopsis heads the usage.
func NewFlags(program, synopsis string) Flags {
	set := pflag.NewFlagSet(program, pflag.ContinueOnError)
	set.SortFlags = false
	set.SetOutput(io.Discard)
	return Flags{set, synopsis}
}

// Parse reads args, and writes the usage to out if they ask for it.
func (f Flags) Parse(args []string, out io.Writer) error {
	args, err := f.normalise(args)
	if err == nil {
		err = f.FlagSet.Parse(args)
	}
	switch {
	case errors.Is(err, ErrHelp):
		_, _ = fmt.Fprintf(out, "%s\n\n%s", f.synopsis, strings.ReplaceAll(f.FlagUsages(), boolValues, strings.Repeat(" ", len(boolValues))))
	case err != nil:
		err = Fail(StatusUsage, "%w\nhint: %s -h lists the flags", err, f.Name())
	}
	return err
}

// value is a flag that a function reads.
type value struct {
	placeholder string
	set         func(string) error
	// goesOn, if not nil, reports whether the next argument is more of the text.
	goesOn func(text, next string) bool
}

func (v value) String() string        { return "" }
func (v value) Type() string          { return v.placeholder }
func (v value) Set(text string) error { return v.set(unquote(text)) }

// Parsed defines a flag whose text parse turns into *p. The usage shows the placeholder.
func Parsed[T any](f Flags, p *T, name, short, placeholder, usage string, parse func(string) (T, error)) *pflag.Flag {
	set := func(text string) (err error) {
		*p, err = parse(text)
		return err
	}
	return f.VarPF(value{placeholder, set, func(text, next string) bool {
		_, err := parse(unquote(text + " " + next))
		return err == nil && (openList(text, next) || unitWord.MatchString(next))
	}}, name, short, usage)
}

func (f Flags) text(p *string, name, short, placeholder, usage string, goesOn func(text, next string) bool) {
	f.VarP(value{placeholder, func(text string) error {
		*p = text
		return nil
	}, goesOn}, name, short, usage)
}

// Text defines a flag that takes any text.
func (f Flags) Text(p *string, name, short, placeholder, usage string) {
	f.text(p, name, short, placeholder, usage, nil)
}

// List defines a flag whose text is for [Items], in a program that takes no host.
func (f Flags) List(p *string, name, short, usage string) {
	f.text(p, name, short, "list", usage, func(text, next string) bool { return openList(text, next) && !strings.HasPrefix(next, "-") })
}

// Providers defines -p, whose text is for fabric.Hints.
func (f Flags) Providers(p *string, usage string) {
	f.text(p, "provider", "p", "list", usage, func(text, next string) bool {
		names := Items(strings.NewReplacer("^", " ", ":", " ").Replace(tidy(next)))
		return openList(text, next) && (len(names) == 0 ||
			slices.ContainsFunc(fabric.Providers(), func(p fabric.Provider) bool { return p.Name == names[0] }))
	})
}

// Choice defines a flag that takes one of words, as [SameWord] sees it.
func (f Flags) Choice(p *string, name, short, usage string, words ...string) {
	Parsed(f, p, name, short, "word", usage, func(text string) (string, error) {
		if i := slices.IndexFunc(words, func(word string) bool { return SameWord(word, text) }); i >= 0 {
			return words[i], nil
		}
		return "", fmt.Errorf("it takes %s", strings.Join(words, ", "))
	}).DefValue = *p
}

// Count defines a flag that takes a whole number from low to high.
func (f Flags) Count(p *int, name, short, usage string, low, high int) {
	flag := Parsed(f, p, name, short, "n", usage, func(text string) (int, error) { return ParseCount(text, low, high) })
	if *p > 0 {
		flag.DefValue = fmt.Sprint(*p)
	}
}

// Refused defines a flag of the C programs that asks for something that we lack.
func (f Flags) Refused(name, short, placeholder, what string) {
	flag := Parsed(f, new(bool), name, short, placeholder, "refused: "+what, func(string) (bool, error) {
		return false, fmt.Errorf("gofabric does not support %s", what)
	})
	if placeholder == "" {
		flag.NoOptDefVal, flag.Value = "true", switchValue{flag.Value}
	}
}

// switchValue makes the usage show a flag without an argument.
type switchValue struct{ pflag.Value }

func (switchValue) Type() string { return "bool" }
