package cuda

import (
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/cuda/internal/libcuda"
)

// context is a CUDA context that we use. Each Device, Memory, staging chunk and unfinished copy holds it, so they may
// end in any order.
type context struct {
	libcuda.Context
	holders atomic.Int64
	staging staging

	// We retained it as this device's primary context, if retained is set. contexts.mu guards both.
	ordinal  int
	retained bool
}

// contexts has one entry for each handle, so that all memory of a context shares its staging chunks.
var contexts = struct {
	mu       sync.Mutex
	byHandle map[libcuda.Context]*context
}{byHandle: map[libcuda.Context]*context{}}

// holdPrimary holds the context that the CUDA runtime, and so most other libraries, use on a device.
func holdPrimary(ordinal int) (*context, error) {
	contexts.mu.Lock()
	defer contexts.mu.Unlock()
	for _, c := range contexts.byHandle {
		if c.retained && c.ordinal == ordinal {
			return c.hold(), nil
		}
	}
	handle, err := libcuda.Retain(ordinal)
	if err != nil {
		return nil, err
	}
	c := contextLocked(handle)
	c.ordinal, c.retained = ordinal, true
	return c.hold(), nil
}

// holdForeign holds a context that its owner keeps alive.
func holdForeign(handle libcuda.Context) *context {
	contexts.mu.Lock()
	defer contexts.mu.Unlock()
	return contextLocked(handle).hold()
}

func contextLocked(handle libcuda.Context) *context {
	c := contexts.byHandle[handle]
	if c == nil {
		c = &context{Context: handle}
		c.staging = staging{context: c, chunks: map[uintptr][]byte{}}
		contexts.byHandle[handle] = c
	}
	return c
}

// hold needs contexts.mu, or a caller that holds c already.
func (c *context) hold() *context {
	c.holders.Add(1)
	return c
}

// tryHold is hold for a caller that may have come too late.
func (c *context) tryHold() bool {
	contexts.mu.Lock()
	defer contexts.mu.Unlock()
	if contexts.byHandle[c.Context] != c {
		return false
	}
	c.hold()
	return true
}

func (c *context) release() error {
	if c.holders.Add(-1) > 0 {
		return nil
	}
	contexts.mu.Lock()
	defer contexts.mu.Unlock()
	if c.holders.Load() > 0 || contexts.byHandle[c.Context] != c { // it was held again meanwhile
		return nil
	}
	delete(contexts.byHandle, c.Context)
	if !c.retained {
		return nil
	}
	return libcuda.Release(c.ordinal)
}
