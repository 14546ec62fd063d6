package progress

import "time"

// A waiter spins while that pays: while its waits are on average no longer than a sleep costs, plus the work
// between them. What short waits save is spent on the odd long one. Otherwise a host that takes the CPU away for
// a moment would send one end to sleep, whose slow waking sends the other, and the two would never recover.
const (
	// fairWait is about what it costs to sleep and be woken.
	fairWait = 25 * time.Microsecond
	// mostEarned bounds what one wait can save, since a caller may have been idle rather than at work.
	mostEarned = 8 * fairWait
	// replyCost is the work that does not count, unless a long payload has moved. A small reply to a peer that sleeps
	// can take that long to send, and a server would then spin from one request to the next.
	replyCost   = 3 * fairWait
	longestSpin = time.Millisecond
	mostSaved   = 4 * longestSpin
	// A part of the time asleep is saved too, so that two sleepers try again now and then. It is an eighth at first,
	// and halves each time that the savings are spent in vain.
	firstIdleShift, mostHalvings = 3, 5
)

// budget says how long a waiter may spin.
type budget struct {
	fixed    time.Duration // the user's choice; zero adapts
	saved    time.Duration
	spending bool // from when half of mostSaved is there, until none is
	halvings int
	bulk     bool          // a long payload has moved since lastEnd
	lastEnd  time.Duration // of the last wait that read the clock
}

// earns returns what a wait that begins now may be idle for, without loss.
func (b *budget) earns(now time.Duration) time.Duration {
	work := now - b.lastEnd
	if !b.bulk {
		work = max(0, work-replyCost)
	}
	b.bulk = false
	return min(fairWait+work, mostEarned)
}

// limit returns how long the source may be idle before a spin that has earned so much fails.
func (b *budget) limit(earned time.Duration) time.Duration {
	switch {
	case b.fixed != 0:
		return b.fixed
	case b.spending:
		return longestSpin
	}
	return earned
}

func (b *budget) add(d time.Duration) {
	b.saved = max(0, min(b.saved+d, mostSaved))
	b.spending = b.saved >= mostSaved/2 || b.spending && b.saved > 0
}

// spun accounts for a spin.
func (b *budget) spun(gain, end time.Duration) {
	if was := b.saved; b.spending || gain > 0 {
		switch b.add(gain); {
		case b.saved == 0:
			b.halvings = min(b.halvings+1, mostHalvings)
		case b.saved == mostSaved && was < mostSaved:
			b.halvings = 0
		}
	}
	b.lastEnd = end
}

func (b *budget) slept(d, end time.Duration) {
	b.add(d >> (firstIdleShift + b.halvings))
	b.lastEnd = end
}
