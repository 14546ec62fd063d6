package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxSize is the largest size that can be typed. It leaves room to multiply by a window.
const MaxSize = min(1<<40, math.MaxInt>>1)

var (
	quantity = regexp.MustCompile(`^\+?((?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:e\+?\d+)?) *([a-z]*)$`)
	// thousands has groups of three digits. One point alone may be a decimal point.
	thousands    = regexp.MustCompile(`^\+?([1-9]\d{0,2}(?:(?:[,'’ \x{a0}\x{202f}]\d{3})+|(?:\.\d{3}){2,}))( *[a-z]*)$`)
	onePoint     = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	decimalComma = regexp.MustCompile(`^(\d+),(\d\d? *[a-z]+)$`)
	notDigits    = regexp.MustCompile(`\D+`)
	spacedUnit   = regexp.MustCompile(`(\d)\s+([a-z])`)
	// unitWord leaves out single letters, which hosts may be called.
	unitWord = regexp.MustCompile(`^(?i:[kmg]i?b|bytes?|[mu]s|[mu]?secs?|(milli)?seconds?|mins?|minutes?|hours?),?$`)

	// Every unit of size is binary, as in the result table, so that 4k prints as 4k.
	sizeUnits = map[string]float64{
		"": 1, "b": 1, "byte": 1, "bytes": 1,
		"k": 1 << 10, "kb": 1 << 10, "ki": 1 << 10, "kib": 1 << 10,
		"m": 1 << 20, "mb": 1 << 20, "mi": 1 << 20, "mib": 1 << 20,
		"g": 1 << 30, "gb": 1 << 30, "gi": 1 << 30, "gib": 1 << 30,
	}
	countUnits = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9}
)

// ungroup drops the separators of thousands, and turns a decimal comma before a unit into a point.
func ungroup(text string) string {
	if parts := thousands.FindStringSubmatch(text); parts != nil {
		return notDigits.ReplaceAllString(parts[1], "") + parts[2]
	}
	return decimalComma.ReplaceAllString(text, "$1.$2")
}

// parseQuantity returns invalid for what it cannot read, unless it can say more.
func parseQuantity(text string, units map[string]float64, low, high int, invalid error) (int, error) {
	text = ungroup(tidy(text))
	if onePoint.MatchString(text) {
		return 0, fmt.Errorf("the point in %s may or may not separate thousands; write the number without one", text)
	}
	if hex, err := strconv.ParseUint(text, 0, 64); err == nil && strings.HasPrefix(text, "0x") {
		text = strconv.FormatUint(hex, 10)
	}
	parts := quantity.FindStringSubmatch(text)
	if parts == nil {
		return 0, invalid
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(parts[1], "_", ""), 64)
	unit := units[parts[2]]
	if err != nil || unit == 0 || unit == 1 && n != math.Trunc(n) {
		return 0, invalid
	}
	if n = math.Round(n * unit); n < float64(low) || n > float64(high) {
		return 0, invalid
	}
	return int(n), nil
}

// ParseCount reads a whole number, such as 500, 1,000, 10k or 1e6.
func ParseCount(text string, low, high int) (int, error) {
	return parseQuantity(text, countUnits, low, high, fmt.Errorf("it takes a whole number from %d to %d", low, high))
}

// ParseSize reads a number of bytes, such as 64, 4k, 1.5M or 1MiB.
func ParseSize(text string) (int, error) {
	return parseQuantity(text, sizeUnits, 0, MaxSize, fmt.Errorf("%q is not a size, such as 64, 4k or 1MiB, of up to %d GiB", text, MaxSize>>30))
}

// ParseSizes reads a list, in which a comma never separates thousands.
func ParseSizes(text string) (sizes []int, err error) {
	items := Items(spacedUnit.ReplaceAllString(tidy(text), "$1$2"))
	if len(items) == 0 {
		items = []string{text}
	}
	for i, item := range items {
		if i > 0 && zeroLed(item) {
			return nil, fmt.Errorf("%s,%s is two sizes in a list; write a size without separators of thousands", items[i-1], item)
		}
		size, err := ParseSize(item)
		if err != nil {
			return nil, err
		}
		sizes = append(sizes, size)
	}
	return sizes, nil
}

func zeroLed(digits string) bool {
	return len(digits) > 1 && digits[0] == '0' && digits[1] >= '0' && digits[1] <= '9'
}

// ParseSizeOrSizes reads one size or a list. 4,096 and 65,536 can only be meant as one, and 64,256 as a list.
func ParseSizeOrSizes(text string) ([]int, error) {
	parts := thousands.FindStringSubmatch(tidy(text))
	if parts == nil {
		return ParseSizes(text)
	}
	groups := notDigits.Split(parts[1], -1)
	irregular := func(digits string) bool {
		n, _ := strconv.ParseUint(digits, 10, 64)
		return bits.OnesCount64(n) != 1
	}
	switch joined := strings.Join(groups, ""); {
	case slices.ContainsFunc(groups, zeroLed), !strings.ContainsAny(parts[1], ", "), !irregular(joined):
		size, err := ParseSize(text)
		return []int{size}, err
	case slices.ContainsFunc(groups, irregular):
		return nil, fmt.Errorf("it may be one size or several; write %s or l:%s", joined+parts[2], strings.Join(groups, ",")+parts[2])
	}
	return ParseSizes(text)
}

var (
	never     = []string{"none", "never", "no", "off", "inf", "infinite", "infinity", "forever", "unlimited"}
	timeUnits = strings.NewReplacer(" ", "", "milliseconds", "ms", "millisecond", "ms", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h", "hrs", "h", "hr", "h")
)

// ParseTimeout reads seconds, or a duration with its unit. Zero and below mean none, and give zero.
func ParseTimeout(text string) (time.Duration, error) {
	if text = timeUnits.Replace(tidy(text)); slices.Contains(never, text) {
		return 0, nil
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		text = strconv.FormatFloat(seconds, 'f', -1, 64)
	}
	if strings.TrimRight(text, "0123456789") != text && !strings.ContainsAny(text, "hms") {
		text += "s"
	}
	if parts := thousands.FindStringSubmatch(text); parts != nil && parts[2] != "ms" && parts[2] != "us" {
		return 0, fmt.Errorf("%s may be thousands or a fraction; write it without a separator, or with a point", parts[1])
	}
	d, err := time.ParseDuration(ungroup(text))
	if err != nil {
		return 0, errors.New("it takes seconds, or a time such as 500ms or 2m; 0 means none")
	}
	return max(d, 0), nil
}

var (
	rangeSign = regexp.MustCompile(`\s*(-|\.\.)\s*`)
	coreRange = regexp.MustCompile(`^(\d{1,4})(?:-(\d{1,4})(?::([1-9]\d{0,3}))?)?$`)
)

// ParseCores reads a list as taskset does, such as 0,2,4-7 or 0-6:2. Each core counts once.
func ParseCores(text string) (cores []int, err error) {
	const lastCore = 1023 // of the kernel's usual mask
	invalid := fmt.Errorf("it takes cores from 0 to %d, such as 2 or 0,4-7", lastCore)
	for _, item := range Items(rangeSign.ReplaceAllString(dashes.Replace(text), "-")) {
		parts := coreRange.FindStringSubmatch(item)
		if parts == nil {
			return nil, invalid
		}
		first, _ := strconv.Atoi(parts[1])
		last, _ := strconv.Atoi(cmp.Or(parts[2], parts[1]))
		stride, _ := strconv.Atoi(cmp.Or(parts[3], "1"))
		if first > last || last > lastCore {
			return nil, invalid
		}
		for core := first; core <= last; core += stride {
			if !slices.Contains(cores, core) {
				cores = append(cores, core)
			}
		}
	}
	if len(cores) == 0 {
		return nil, invalid
	}
	return cores, nil
}
