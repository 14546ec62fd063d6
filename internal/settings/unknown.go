package settings

import (
	"os"
	"slices"
	"strings"
)

// Typo is a variable that looks like one of ours but is not.
type Typo struct{ Name, Nearest string }

// Typos finds the variables in the environment that start with one of prefixes, or are within
// two edits of a known name, and yet are neither known nor C libfabric's own.
func Typos(known, prefixes []string) []Typo {
	var typos []Typo
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		upper := strings.ToUpper(name)
		if !strings.HasPrefix(upper, "FI_") || slices.Contains(known, name) || slices.Contains(settingsOfC, name) {
			continue
		}
		nearest := Nearest(upper, known)
		ours := slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(upper, p) })
		if ours || edits(upper, nearest) <= 2 && !ofOtherProvider(upper, nearest) {
			typos = append(typos, Typo{name, nearest})
		}
	}
	return typos
}

// ofOtherProvider reports whether name is known's twin for a provider that only C has, as
// FI_NET_IFACE is to FI_TCP_IFACE.
func ofOtherProvider(name, known string) bool {
	a, b := strings.SplitN(name, "_", 3), strings.SplitN(known, "_", 3)
	return len(a) == 3 && len(b) == 3 && a[2] == b[2] && slices.Contains(providersOfC, a[1])
}

// Nearest returns the candidate that takes the fewest edits to reach from word.
func Nearest(word string, candidates []string) string {
	return slices.MinFunc(candidates, func(a, b string) int { return edits(word, a) - edits(word, b) })
}

// edits is the Levenshtein distance.
func edits(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
