package ring

import (
	"sync/atomic"

	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// Want is a set of reasons to be woken.
type Want uint64

// The reasons.
const (
	Input Want = 1 << iota
	Room
)

// Sleeper is the shared word in which one side says that it has stopped polling.
//
// That side calls Doze and then looks at its rings. The other changes a ring and then calls Claim. Each
// has a fence between its store and its load, so at least one sees the other's, and no wake-up is lost.
type Sleeper struct{ word atomic.Uint64 }

// Doze asks for one wake-up.
func (s *Sleeper) Doze(w Want) {
	s.word.Store(uint64(w))
	shared.Fence()
}

// Rise withdraws the request.
func (s *Sleeper) Rise() { shared.Publish(&s.word, 0) }

// Dozing reports whether a wake-up is asked for. The answer is only a hint.
func (s *Sleeper) Dozing() bool { return s.word.Load() != 0 }

// Claim reports whether the caller must wake the sleeper, now that it has published a reason.
func (s *Sleeper) Claim(reason Want) bool {
	shared.Fence()
	return Want(s.word.Load())&reason != 0 && s.word.Swap(0) != 0
}
