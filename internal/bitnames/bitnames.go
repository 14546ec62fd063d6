// Package bitnames prints sets of flags.
package bitnames

import (
	"fmt"
	"strings"
)

// Join lists the set bits with "|" between them. names[i] is the name of bit i.
func Join[T ~uint32 | ~uint64](set T, names ...string) string {
	var parts []string
	for i, name := range names {
		if bit := T(1) << i; set&bit != 0 {
			parts = append(parts, name)
			set &^= bit
		}
	}
	if set != 0 || len(parts) == 0 {
		parts = append(parts, fmt.Sprintf("%#x", uint64(set)))
	}
	return strings.Join(parts, "|")
}

// Pick returns names[value], or the number if it has no name.
func Pick[T ~uint8](value T, names ...string) string {
	if int(value) < len(names) && names[value] != "" {
		return names[value]
	}
	return fmt.Sprintf("unknown(%d)", uint8(value))
}
