// Package family lets a parent close the children that are still open.
package family

import (
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
)

// Children is a set of open objects. The zero value is empty, and it is safe for concurrent use.
type Children struct {
	mu     sync.Mutex
	open   map[io.Closer]struct{}
	closed bool
}

// Add reports false if the parent has closed, and then the caller must close c.
func (f *Children) Add(c io.Closer) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return false
	}
	if f.open == nil {
		f.open = make(map[io.Closer]struct{})
	}
	f.open[c] = struct{}{}
	return true
}

// Remove forgets a child that has closed.
func (f *Children) Remove(c io.Closer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.open, c)
}

// Closed reports whether Close has begun.
func (f *Children) Closed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.closed
}

// Close closes all children at once, since each may wait for a peer, or for another of them.
func (f *Children) Close() error {
	f.mu.Lock()
	f.closed = true
	children := slices.Collect(maps.Keys(f.open))
	f.mu.Unlock()

	errs := make([]error, len(children))
	var closing sync.WaitGroup
	for i, c := range children {
		closing.Go(func() { errs[i] = c.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}
