package flow

import "math"

const (
	// messageCost is about the memory of a message without its payload.
	messageCost = 256
	// Every peer may have this much whatever the cap, and an idle one is granted no more.
	floorMessages = 64
	floorBytes    = 16 << 10
)

func (a Amount) cost() int { return a.Messages*messageCost + a.Bytes }

// Pool is the memory for the messages of many peers. Half of it is granted ahead of need, so that the other half
// is there for messages that really wait.
type Pool struct {
	Cap           int
	held, granted int
}

// Account is what a pool holds for one peer. It outlives the peer's sessions.
type Account struct {
	pool  *Pool
	limit Amount
	held  Amount
}

// NewAccount returns an account that may hold up to limit.
func (p *Pool) NewAccount(limit Amount) Account { return Account{pool: p, limit: limit} }

// Hold counts memory that is taken, or if it is negative, given back.
func (a *Account) Hold(amount Amount) {
	a.held.Add(amount)
	a.pool.held += amount.cost()
}

// Absorb takes over what other holds.
func (a *Account) Absorb(other *Account) {
	a.Hold(other.held)
	other.Hold(other.held.Minus())
}

// Window is what the peer of one session may send.
type Window struct {
	left, low           Amount // more is due at low
	pool                *Pool
	account             *Account
	limits              Limits
	notices, lowNotices int
	wanted              int
	spent               int // bytes, since the limit last grew or could not
	asked               bool
	used                bool // the peer has sent something, so it gets more than the floor
	begun               bool
}

// NewWindow returns a window that is shut until its first Grant.
func (a *Account) NewWindow() Window { return Window{pool: a.pool, account: a} }

// Left returns what the peer may send now.
func (w *Window) Left() Amount { return w.left }

// Spend counts messages that have come, within Left.
func (w *Window) Spend(a Amount) {
	w.left.Messages -= a.Messages
	w.left.Bytes -= a.Bytes
	w.spent += a.Bytes
	w.pool.granted -= a.cost()
	w.used = true
}

// Turned reports, once each time, that half of the peer's limit of bytes has come, and the receiver keeps up. What is
// still arriving says nothing against it, or one long message would keep the limit where it stops the next.
func (w *Window) Turned(arriving int) bool {
	limit := w.account.limit.Bytes
	if w.spent < limit/2 {
		return false
	}
	w.spent = 0
	return w.account.held.Bytes-arriving < limit/2
}

// Grow doubles that limit, if it is less than the bytes that the path can hold.
func (w *Window) Grow(inFlight int) {
	limit := &w.account.limit.Bytes
	*limit = max(*limit, min(2**limit, inFlight, w.pool.Cap/16))
}

// Low reports whether a Grant is due.
func (w *Window) Low() bool { return w.left.Messages <= w.low.Messages || w.left.Bytes < w.low.Bytes }

// SpendNotice counts a write with remote data, if there is credit for it.
func (w *Window) SpendNotice() (allowed, low bool) {
	if w.notices == 0 {
		return false, false
	}
	w.notices--
	return true, w.notices <= w.lowNotices
}

// HasNotice reports whether the peer may send a write with remote data.
func (w *Window) HasNotice() bool { return w.notices > 0 }

// Ask notes that the peer wants an answer, and has size bytes to send.
func (w *Window) Ask(size uint64) {
	w.asked, w.used, w.wanted = true, true, int(min(size, math.MaxInt))
}

// Grant tops up the window, and the notices if the receiver takes more. It reports whether the peer is to be told.
func (w *Window) Grant(takesNotices bool) (limits Limits, answer, tell bool) {
	target, notices := w.target(), 0
	if takesNotices {
		notices = w.account.limit.Messages
	}
	more := Amount{max(0, target.Messages-w.left.Messages), max(0, target.Bytes-w.left.Bytes)}
	moreNotices := max(0, notices-w.notices)
	worth := func(more, left int) bool { return more > 0 && more >= left }
	answer = w.asked
	tell = answer || !w.begun || worth(more.Messages, w.left.Messages) || worth(more.Bytes, w.left.Bytes) || worth(moreNotices, w.notices)
	if tell {
		w.left.Add(more)
		w.notices += moreNotices
		w.pool.granted += more.cost()
		w.limits = Limits{w.limits.Messages + uint64(more.Messages), w.limits.Bytes + uint64(more.Bytes), w.limits.Notices + uint64(moreNotices)}
	}
	w.low, w.lowNotices = Amount{target.Messages / 2, target.Bytes / 2}, notices/2
	w.asked, w.wanted, w.begun = false, 0, true
	return w.limits, answer, tell
}

// target returns the window that the peer should have now.
func (w *Window) target() Amount {
	pool, held, limit := w.pool, w.account.held, w.account.limit
	others := pool.granted - w.left.cost()
	free := pool.Cap - pool.held - others
	ahead := 0
	if w.used {
		ahead = min(free, (pool.Cap/2-others)/8)
	}
	messages := max(floorMessages-held.Messages, min(floorMessages, free/messageCost), ahead/4/messageCost)
	messages = max(0, min(messages, limit.Messages-held.Messages))
	free -= max(messages, w.left.Messages) * messageCost
	bytes := max(floorBytes-held.Bytes, min(free, max(floorBytes, w.wanted, ahead/4*3)))
	return Amount{messages, max(0, min(bytes, limit.Bytes-held.Bytes))}
}

// Starved reports whether the peer can send no message for want of the pool's memory, rather than of its own share.
func (w *Window) Starved() bool {
	return w.left.Messages == 0 && w.account.held.Messages < w.account.limit.Messages
}

// Close gives what is left back to the pool.
func (w *Window) Close() { w.Spend(w.left) }
