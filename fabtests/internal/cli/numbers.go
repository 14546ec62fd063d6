package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxSize is the largest size that can be typed. It leaves room to multiply by a window.
const MaxSize = min(1<<40, math.MaxInt>>1)

var quantity = regexp.MustCompile(`^\+?([0-9][0-9_]*(?:\.[0-9]+)?(?:e[0-9]+)?) *([a-z]*)$`)

var (
	// Every unit of size is binary, as in the result table, so that 4k prints as 4k.
	sizeUnits = map[string]float64{
		"": 1, "b": 1,
		"k": 1 << 10, "kb": 1 << 10, "ki": 1 << 10, "kib": 1 << 10,
		"m": 1 << 20, "mb": 1 << 20, "mi": 1 << 20, "mib": 1 << 20,
		"g": 1 << 30, "gb": 1 << 30, "gi": 1 << 30, "gib": 1 << 30,
	}
	countUnits = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9}
)

func parseQuantity(text string, units map[string]float64, low, high int) (int, bool) {
	parts := quantity.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, false
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(parts[1], "_", ""), 64)
	unit := units[parts[2]]
	if err != nil || unit == 0 || unit == 1 && n != math.Trunc(n) {
		return 0, false
	}
	n = math.Round(n * unit)
	return int(n), n >= float64(low) && n <= float64(high)
}

// ParseSize reads a number of bytes, such as 64, 4k, 1.5M or 1MiB.
func ParseSize(text string) (int, error) {
	n, ok := parseQuantity(text, sizeUnits, 0, MaxSize)
	if !ok {
		return 0, fmt.Errorf("%q is not a size, such as 64, 4k or 1MiB, of up to %d GiB", text, MaxSize>>30)
	}
	return n, nil
}

// ParseCount reads a whole number, such as 500, 10k or 1e6.
func ParseCount(text string, low, high int) (int, error) {
	n, ok := parseQuantity(text, countUnits, low, high)
	if !ok {
		return 0, fmt.Errorf("it takes a whole number from %d to %d", low, high)
	}
	return n, nil
}

// ParseTimeout reads seconds, or a duration with its unit. Zero and below mean none, and give zero.
func ParseTimeout(text string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("it takes seconds, or a time such as 500ms or 2m; 0 means none")
	}
	return max(d, 0), nil
}

// ParseCores reads a list such as 0,2,4-7.
func ParseCores(text string) ([]int, error) {
	const lastCore = 1023 // of the kernel's usual mask
	var cores []int
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, ok := parseQuantity(from, countUnits, 0, lastCore)
		last, lastOK := parseQuantity(to, countUnits, first, lastCore)
		if !ok || !lastOK {
			return nil, fmt.Errorf("it takes cores from 0 to %d, such as 2 or 0,4-7", lastCore)
		}
		for core := first; core <= last; core++ {
			cores = append(cores, core)
		}
	}
	return cores, nil
}
