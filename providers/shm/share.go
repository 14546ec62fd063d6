//go:build linux

package shm

import "sync/atomic"

// share is the word by which one side offers the other a part of a loan to copy, so that both cores work. It holds
// the loan's number and a shareState. An offer that has not been taken is withdrawn, so no copy needs the other side.
type share struct{ word atomic.Uint64 }

type shareState uint8

const (
	withdrawn shareState = iota
	offered
	taken // the other side is copying
	copied
	failed
)

func (s shareState) of(number uint64) uint64 { return number<<8 | uint64(s) }

func (s *share) set(number uint64, to shareState)        { s.word.Store(to.of(number)) }
func (s *share) is(number uint64, state shareState) bool { return s.word.Load() == state.of(number) }

func (s *share) take(number uint64) bool {
	return s.word.CompareAndSwap(offered.of(number), taken.of(number))
}

// withdraw ends an offer if it can, and returns what has become of it.
func (s *share) withdraw(number uint64) shareState {
	if s.word.CompareAndSwap(offered.of(number), withdrawn.of(number)) {
		return withdrawn
	} else if state := s.word.Load(); state == taken.of(number) || state == copied.of(number) {
		return shareState(state)
	}
	return failed
}

const cacheLine = 64

// slowerShare is the part of n bytes that a system call copies while a plain copy does the rest.
func slowerShare(n int) int { return max(0, n/16*7-24<<10) }

// minWakingShare is the least copy that is worth waking the other side for.
const minWakingShare = 512 << 10
