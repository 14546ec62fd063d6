package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

const (
	largestBuiltIn = 8 << 20
	maxSizes       = 1 << 20
)

// sizes is the value of -S.
type sizes struct {
	list    []int
	builtIn bool // the default or "all", from which those that the provider cannot send are dropped
	single  bool // one size, written without "l:"
}

func defaultSizes() sizes {
	return sizes{list: []int{64, 256, 1 << 10, 4 << 10, 64 << 10, 1 << 20}, builtIn: true}
}

func (p pattern) allSizes() sizes {
	list := []int{1}
	for size := 2; size < largestBuiltIn; size *= 2 {
		list = append(list, size, size+size/2)
	}
	if p == utility {
		return sizes{list: slices.Insert(list, 0, 0), builtIn: true}
	}
	return sizes{list: append(list, largestBuiltIn), builtIn: true}
}

func (p pattern) parseSizes(text string) (s sizes, err error) {
	if cli.SameWord(text, "all") {
		return p.allSizes(), nil
	}
	items, isRange := strings.CutPrefix(strings.ToLower(text), "r:")
	items, isList := strings.CutPrefix(items, "l:")
	parse := cli.ParseSizeOrSizes
	if isRange || isList {
		parse = cli.ParseSizes
	}
	if s.list, err = parse(items); err != nil {
		if !isRange && !isList && strings.ContainsAny(strings.TrimLeft(items, "-"), "-:") {
			err = fmt.Errorf("%w; a range is r:start,step,end", err)
		}
		return s, err
	}
	if isRange {
		s.list, err = expandRange(s.list)
	}
	s.single = !isRange && !isList && len(s.list) == 1
	return s, err
}

func expandRange(r []int) ([]int, error) {
	if len(r) != 3 || r[1] == 0 || r[0] > r[2] {
		return nil, errors.New("a range is r:start,step,end, with a step above 0 and an end that is not below the start")
	}
	start, step, end := r[0], r[1], r[2]
	if (end-start)/step >= maxSizes {
		return nil, fmt.Errorf("the range has more than %d sizes", maxSizes)
	}
	var list []int
	for size := start; size <= end; size += step {
		list = append(list, size)
	}
	return list, nil
}

func (s sizes) largest() int  { return slices.Max(s.list) }
func (s sizes) hasZero() bool { return slices.Contains(s.list, 0) }
