package auto

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/link"
)

// A segment on a slow card would hold up all those after it. So a card first carries padding, which holds up nothing,
// and is left out if that goes at under a quarter of the best card's rate. Meanwhile padding fills the gaps on the
// other cards too, or traffic that comes in bursts would make them look slow.

const (
	// Rates are compared over windows of at least this long, in which the best card has sent this much.
	windowTime  = 20 * time.Millisecond
	windowBytes = 2 << 20
	// longestWindow is one in which the sender was not always held up by the network, so it says nothing.
	longestWindow = time.Second
	// slowWindows in a row end the use of a card, which is tried again after benchTime.
	slowWindows = 8
	benchTime   = 5 * time.Second
)

var (
	zeros      [64 << 10]byte
	errSlow    = errors.New("it has under a quarter of the best card's rate")
	errOnTrial = errors.New("it is used for sending once the others are full, and its rate is known")
)

type cardState uint8

const (
	untried cardState = iota
	onTrial
	carrying
	benched
)

// card is the flows between two addresses.
type card struct {
	local, remote  netip.Addr
	state          cardState
	since          time.Time
	warm           bool // a window of its trial has passed, in which its buffers filled
	slow           int  // windows in a row
	inWindow       int
	sent, received uint64
}

func (c *card) count(n int) {
	c.inWindow += n
	c.sent += uint64(n)
}

func (c *card) become(state cardState) {
	c.state, c.since, c.warm, c.slow = state, time.Now(), false, 0
}

// meter decides which of a bond's cards carry what it sends.
type meter struct {
	cards       []*card
	windowStart time.Time
	full        bool // the last write found no room
}

func (m *meter) cardOf(path link.Path) *card {
	local, remote := addressOf(path.Local), addressOf(path.Remote)
	if i := slices.IndexFunc(m.cards, func(c *card) bool { return c.local == local && c.remote == remote }); i >= 0 {
		return m.cards[i]
	}
	c := &card{local: local, remote: remote}
	if m.cards = append(m.cards, c); len(m.cards) == 1 {
		c.state = carrying
	}
	return c
}

func (b *bond) flowsTo(remote netip.Addr) (n int) {
	for _, f := range b.flows {
		if f.card.remote == remote {
			n++
		}
	}
	return n
}

func (m *meter) trying() bool {
	return slices.ContainsFunc(m.cards, func(c *card) bool { return c.state == onTrial })
}

// review is called whenever all that carry are full, and during a trial whenever a flow has room.
func (b *bond) review() {
	best := slices.MaxFunc(b.cards, func(x, y *card) int { return x.weight() - y.weight() })
	if took := time.Since(b.windowStart); took > longestWindow || took >= windowTime && best.weight() >= windowBytes {
		if took <= longestWindow {
			b.judge(best)
		}
		for _, c := range b.cards {
			c.inWindow, c.warm = 0, c.state == onTrial
		}
		b.windowStart = time.Now()
	}
	for _, c := range b.cards {
		switch since := time.Since(c.since); {
		case b.full && (c.state == untried || c.state == benched && since > benchTime):
			c.become(onTrial)
		case c.state == onTrial && since > 2*longestWindow: // too little gets through to tell
			c.become(untried)
		}
	}
	for _, f := range b.flows {
		if f.card.state == onTrial || f.card.state == carrying && !b.full && b.trying() && !f.holdsOutput() {
			f.pad()
		}
	}
}

func (c *card) weight() int {
	if c.state == carrying || c.warm {
		return c.inWindow
	}
	return 0
}

func (b *bond) judge(best *card) {
	rate, bestIsNew := best.weight(), best.state == onTrial
	for _, c := range b.cards {
		slow := 4*c.inWindow < rate
		if c.slow++; !slow {
			c.slow = 0
		}
		switch {
		case c.warm && !slow:
			c.become(carrying)
			b.t.logger.Info(logUsed, "peer", b.peer, "path", c.remote)
		case c.warm, c.state == carrying && slow && (bestIsNew || c.slow >= slowWindows):
			c.become(benched)
			b.t.logger.Warn(logUnused, "peer", b.peer, "path", c.remote, "cause", errSlow)
		}
	}
}

func (f *flow) pad() {
	for range windowBytes / len(zeros) {
		if !f.hasRoom() {
			return
		}
		f.lastAt = padding
		f.write(padding, nil, zeros[:])
	}
}

func (b *bond) paths() (all []link.Path) {
	for _, c := range b.cards {
		path := b.flows[slices.IndexFunc(b.flows, func(f *flow) bool { return f.card == c })].Path()
		path.Provider, path.BytesSent, path.BytesReceived = tcp, c.sent, c.received
		if c.state == benched {
			path.Err = errSlow
		} else if c.state != carrying {
			path.Err = errOnTrial
		}
		all = append(all, path)
	}
	return all
}
