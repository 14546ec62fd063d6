package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

var (
	helpWords = []string{"help", "-help", "--help", "--h", "usage", "--usage", "?", "-?", "--?", "/?", "/h", "/help"}
	// Word processors and manuals turn hyphens into these.
	dashes = strings.NewReplacer("–", "-", "—", "-", "−", "-", "‑", "-", "‐", "-")
	digits = regexp.MustCompile(`^\d+$`)
)

// normalise rewrites each flag as --name=value, and leaves those that it does not know for pflag to refuse.
func (f Flags) normalise(args []string) (normal []string, err error) {
	for rest := slices.Clone(args); len(rest) > 0; {
		arg := unquote(rest[0])
		rest = rest[1:]
		switch {
		case arg == "--":
			return append(append(normal, arg), rest...), nil
		case slices.Contains(helpWords, strings.ToLower(dashes.Replace(arg))):
			return nil, ErrHelp
		}
		flag, tail, err := f.identify(arg)
		if err != nil {
			return nil, err
		}
		if flag == nil {
			normal = append(normal, arg)
			continue
		}
		var text string
		if text, rest, err = f.takeValue(flag, tail, rest); err != nil {
			return nil, err
		}
		normal = append(normal, "--"+flag.Name+"="+text)
	}
	return normal, nil
}

// identify returns the flag that arg starts with, if any, and what follows its name. A long name may have one dash
// or two, any letter case, and underscores for hyphens. With two it may be cut short, as getopt_long allows.
func (f Flags) identify(arg string) (flag *pflag.Flag, tail string, err error) {
	head, text, attached := strings.Cut(arg, "=")
	if head = dashes.Replace(head); attached {
		tail = "=" + text
	}
	name := strings.TrimLeft(head, "-")
	if name == head || name == "" {
		return nil, "", nil
	}
	if len(name) == 1 {
		return f.ShorthandLookup(name), tail, nil
	}
	fold := func(name string) string { return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name)) }
	var begun []string
	f.VisitAll(func(candidate *pflag.Flag) {
		if fold(candidate.Name) == fold(name) {
			flag = candidate
		} else if strings.HasPrefix(fold(candidate.Name), fold(name)) && !candidate.Hidden {
			begun = append(begun, candidate.Name)
		}
	})
	switch {
	case flag != nil:
	case !strings.HasPrefix(head, "--"):
		return f.ShorthandLookup(name[:1]), name[1:] + tail, nil
	case len(begun) == 1:
		flag = f.Lookup(begun[0])
	case len(begun) > 1:
		err = fmt.Errorf("%s could be --%s", head, strings.Join(begun, " or --"))
	}
	return flag, tail, err
}

// takeValue returns a flag's value, from the tail of its own argument or from those that follow, and the rest of them.
func (f Flags) takeValue(flag *pflag.Flag, tail string, args []string) (text string, rest []string, err error) {
	text, attached := strings.CutPrefix(tail, "=")
	isSwitch := flag.Value.Type() == "bool"
	// No host has a name like these, so a flag that needs no value can take them.
	fits := func(word string) bool {
		_, isTruth := truthWords[tidy(word)]
		return isSwitch && isTruth || !isSwitch && digits.MatchString(tidy(word))
	}
	switch optional := flag.NoOptDefVal != ""; {
	case attached:
	case optional && tail != "" && !fits(tail): // more letters, as in -vU
		return flag.NoOptDefVal, slices.Insert(args, 0, "-"+tail), nil
	case tail != "":
	case optional && (len(args) == 0 || !fits(args[0])):
		return flag.NoOptDefVal, args, nil
	case len(args) == 0 || strings.HasPrefix(args[0], "--") && f.Lookup(args[0][2:]) != nil:
		return "", nil, fmt.Errorf("--%s needs a value", flag.Name)
	default:
		text, args = args[0], args[1:]
	}
	if isSwitch {
		truth, ok := truthWords[tidy(text)]
		if !ok {
			return "", nil, fmt.Errorf("--%s takes no value, or else yes or no, not %q", flag.Name, text)
		}
		return strconv.FormatBool(truth), args, nil
	}
	// The shell splits a value that was typed with spaces, as in -S 4 KiB or --pin-core 0, 1.
	for v, _ := flag.Value.(value); len(args) > 0 && v.goesOn != nil && v.goesOn(text, unquote(args[0])); args = args[1:] {
		text += " " + args[0]
	}
	return text, args, nil
}

// openList reports whether a comma stands between two arguments.
func openList(text, next string) bool {
	return strings.HasSuffix(unquote(text), ",") || strings.HasPrefix(next, ",")
}

// Host returns the one argument that is not a flag, or "" if there is none.
func (f Flags) Host() (string, error) {
	host := strings.TrimRight(unquote(f.Arg(0)), ",")
	switch {
	case f.NArg() > 1 || digits.MatchString(host):
		return "", Fail(StatusUsage, "%q is not one host; a port goes in -P, and a value with spaces needs quotes", strings.Join(f.Args(), " "))
	case f.NArg() == 1 && host == "":
		return "", Fail(StatusUsage, "the host is empty; name one, or leave it out")
	}
	return host, nil
}
