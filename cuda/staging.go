package cuda

import (
	"errors"
	"reflect"
	"sync"

	"github.com/go-ofi/gofabric/fabric"
)

// staging is a context's pinned host memory.
type staging struct {
	context *context

	mu     sync.Mutex
	chunks map[uintptr][]byte // by address. A domain has few
}

func addressOf(b []byte) uintptr { return reflect.ValueOf(b).Pointer() }

func (s *staging) AllocHost(size int) ([]byte, error) {
	const op = "allocate pinned memory"
	if size <= 0 {
		return nil, invalid(op, "the size is %d", size)
	}
	if !s.context.tryHold() {
		return nil, failed(op, fabric.ErrClosed)
	}
	chunk, err := s.context.AllocHost(size)
	if err != nil {
		return nil, failed(op, errors.Join(err, s.context.release()))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chunks[addressOf(chunk)] = chunk
	return chunk, nil
}

func (s *staging) FreeHost(chunk []byte) error {
	const op = "free pinned memory"
	key := addressOf(chunk)
	s.mu.Lock()
	chunk = s.chunks[key]
	delete(s.chunks, key)
	s.mu.Unlock()
	if chunk == nil {
		return invalid(op, "it is not from this allocator, or is free already")
	}
	return failed(op, errors.Join(s.context.FreeHost(chunk), s.context.release()))
}

func (s *staging) owns(b []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := addressOf(b)
	for start, chunk := range s.chunks {
		if at >= start && at-start < uintptr(len(chunk)) {
			return true
		}
	}
	return false
}
