// Package pages allocates page-aligned memory on Go's heap, and tells whether other memory would fault.
package pages

import (
	"os"
	"reflect"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Alloc returns size zeroed bytes. A size that the system would refuse is an error, where make would crash.
func Alloc(size int) ([]byte, error) {
	if err := probe(size); err != nil {
		return nil, fault.Invalid("cannot allocate %d bytes: %w", size, err)
	}
	page := os.Getpagesize()
	b := make([]byte, size+page)
	skip := -int(reflect.ValueOf(b).Pointer()) & (page - 1)
	return b[skip:][:size:size], nil
}

// Most returns size, or if the system would refuse that much, a part of it that it would give.
func Most(size int) int {
	for probe(size) != nil {
		size /= 2
	}
	return size
}
