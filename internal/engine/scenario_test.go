package engine_test

import (
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

// scenario is all that decides one run of the simulation.
type scenario struct {
	Faults      memlink.Faults
	MSG         bool // two connected endpoints, which are never restarted
	PeerTimeout time.Duration
	Seats       []seat
	Steps       []step
}

// seat is a name, and the settings of each endpoint that has it in turn. Zero is the default.
type seat struct {
	CQSize, TxDepth, RxDepth               int
	PeerBytes, PeerEnvelopes, MaxKeptBytes int
	NoGather                               bool
	Lazy                                   bool // its queues are read only by a step, so they can fill
	Stranger                               bool // it inserts a name only when it first uses it
}

type action string

const (
	send        action = "send"
	receive     action = "receive"
	wait        action = "wait"
	write       action = "write"
	read        action = "read"
	add         action = "add"
	peek        action = "peek"
	cancel      action = "cancel"
	reap        action = "reap"
	hiccup      action = "hiccup" // links break, which no call may notice if sessions resume
	remove      action = "remove"
	closeRegion action = "close region"

	cut      action = "cut"
	silence  action = "silence"
	kill     action = "kill"
	shutDown action = "shut down"
	restart  action = "restart"
)

// step is one action, which uses the fields that it has a use for.
type step struct {
	Action   action
	At, Peer int  // seats
	Alias    bool // the peer goes by its second name
	Repeat   int
	Size     int
	Tag      int // 0 is a plain message
	Flags    fabric.Flags
	Vec      bool
	Variant  int
	Blocking bool
	Time     time.Duration // a pause, or a blocking call's limit if it is not zero
	Hurry    bool          // the next step follows at once
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func flip(t *rapid.T, label string) bool   { return rapid.Bool().Draw(t, label) }
func seldom(t *rapid.T, label string) bool { return flip(t, label) && flip(t, label+" again") }

var scenarios = rapid.Custom(func(t *rapid.T) scenario {
	s := scenario{
		Faults: memlink.Faults{
			Seed:     rapid.Uint64().Draw(t, "seed"),
			Delay:    oneOf(t, "delay", 0, 100*time.Microsecond, 3*time.Millisecond),
			MaxChunk: oneOf(t, "max chunk", 0, 25_000, 256<<10),
			Moves:    oneOf(t, "moves", 0, 1, 20),
			Capacity: oneOf(t, "capacity", 0, 1, 20_000),
			Resume:   flip(t, "resume"), Lend: flip(t, "lend"), Split: flip(t, "split"), Direct: flip(t, "direct"), Unverified: seldom(t, "unverified"), Alias: seldom(t, "alias") && flip(t, "alias"),
		},
		MSG:         seldom(t, "MSG") && flip(t, "MSG"),
		PeerTimeout: oneOf(t, "peer timeout", 10*time.Second, time.Second),
		Seats:       rapid.SliceOfN(seats, 2, 3).Draw(t, "seats"),
	}
	s.Faults.Settles = s.Faults.Seed%2 == 1 && !s.Faults.Unverified // it takes a dial by the end that accepted
	aliases, actions := seldom(t, "aliases"), []action{send, receive, wait, send, receive, write, read, add, peek, cancel, reap, hiccup}
	episodes := []*rapid.Generator[[]step]{volleys(aliases), rallies(aliases), ambushes(s.Faults.Delay, aliases, []action{hiccup, wait}, []action{hiccup, cancel, send})}
	if !seldom(t, "calm") {
		actions = append(actions, cut, silence, kill, shutDown, restart, remove)
		episodes = append(episodes, ambushes(s.Faults.Delay, aliases, []action{silence, silence, cut, restart, shutDown},
			[]action{cancel, cancel, closeRegion, cut, restart, shutDown, remove, send, receive}))
	}
	episodes = append(episodes, rapid.SliceOfN(steps(actions, aliases), 1, 30))
	s.Steps = slices.Concat(rapid.SliceOfN(rapid.OneOf(episodes...), 1, 40).Draw(t, "episodes")...)
	return s
})

// volleys are transmits that follow each other to one peer, so that they can get in each other's way.
func volleys(aliases bool) *rapid.Generator[[]step] {
	return rapid.Custom(func(t *rapid.T) []step {
		volley := rapid.SliceOfN(steps([]action{send, write, read, send, write, read, add, cancel}, aliases), 2, 12).Draw(t, "volley")
		for i := range volley {
			s := &volley[i]
			s.At, s.Peer, s.Hurry, s.Repeat = volley[0].At, volley[0].Peer, true, min(s.Repeat, 2)
		}
		return append(volley, steps([]action{wait}, false).Draw(t, "wait"))
	})
}

// rallies are receives and then the small messages for them, which is what the fast paths are for.
func rallies(aliases bool) *rapid.Generator[[]step] {
	return rapid.Custom(func(t *rapid.T) []step {
		receives := rapid.SliceOfN(steps([]action{receive}, aliases), 2, 6).Draw(t, "receives")
		sends := rapid.SliceOfN(steps([]action{send}, aliases), len(receives), len(receives)).Draw(t, "sends")
		first := receives[0]
		for i := range receives {
			r, s := &receives[i], &sends[i]
			r.At, r.Peer, r.Tag, r.Repeat = first.At, first.Peer, first.Tag, 1
			s.At, s.Peer, s.Tag, s.Repeat, s.Size = first.Peer, first.At, first.Tag, 1, min(s.Size, 900)
		}
		return append(receives, sends...)
	})
}

// ambushes are faults that strike in the middle of a transfer, which random steps seldom do.
func ambushes(delay time.Duration, aliases bool, firsts, seconds []action) *rapid.Generator[[]step] {
	return rapid.Custom(func(t *rapid.T) []step {
		draw := func(actions ...action) step { return steps(actions, aliases).Draw(t, "step") }
		transfer, taker := draw(send, send, write, read), draw(receive, peek)
		transfer.Size, transfer.Hurry = largest, true
		taker.At, taker.Peer, taker.Tag, taker.Blocking, taker.Hurry = transfer.Peer, transfer.At, transfer.Tag, flip(t, "blocking"), true
		lull := step{Action: wait, Hurry: true, Time: (delay + time.Microsecond) * time.Duration(rapid.IntRange(0, 40).Draw(t, "lull")) / 4}
		first, second := draw(firsts...), draw(seconds...)
		for _, s := range []*step{&first, &second} {
			if s.At, s.Peer = transfer.At, transfer.Peer; flip(t, "at the target") {
				s.At, s.Peer = s.Peer, s.At
			}
		}
		if first.Action == silence {
			first.Time = oneOf(t, "silence", 1500*time.Millisecond, longestSilence)
		}
		if flip(t, "receive first") {
			return []step{taker, transfer, lull, first, second, draw(wait)}
		}
		return []step{transfer, lull, first, taker, second, draw(wait)}
	})
}

const longestSilence = 12 * time.Second

var seats = rapid.Custom(func(t *rapid.T) seat {
	s := seat{NoGather: seldom(t, "no gather"), Lazy: seldom(t, "lazy"), Stranger: flip(t, "stranger")}
	if seldom(t, "small queues") {
		s.CQSize, s.TxDepth, s.RxDepth = oneOf(t, "CQ", 0, 1, 4), oneOf(t, "tx depth", 0, 1, 4), oneOf(t, "rx depth", 0, 2)
	}
	if flip(t, "little credit") {
		s.PeerBytes, s.PeerEnvelopes = oneOf(t, "bytes", 1000, 1, 30_000, 0), oneOf(t, "messages", 0, 1, 3, 20)
		s.MaxKeptBytes = oneOf(t, "cap", 0, 1, 100_000)
	}
	return s
})

func steps(actions []action, aliases bool) *rapid.Generator[step] {
	return rapid.Custom(func(t *rapid.T) step {
		// SampledFrom favours the first few, so the rest are reached by tossing coins.
		index := 0
		for bit := range 6 {
			if flip(t, "action") {
				index |= 1 << bit
			}
		}
		s := step{
			Action: actions[index%len(actions)], At: oneOf(t, "at", 0, 1, 2), Peer: oneOf(t, "peer", 1, 0, 2),
			Alias: aliases && flip(t, "alias"), Repeat: oneOf(t, "repeat", 1, 1, 1, 2, 7, 1, 1, 70),
			Size: oneOf(t, "size", 8, 20_000, 0, 900, 8192, 8193, 70_000), Tag: oneOf(t, "tag", 0, 1, 2, 3),
			Vec: seldom(t, "vec"), Variant: oneOf(t, "variant", 0, 1, 2, 3, 4, 5, 6, 7), Blocking: seldom(t, "blocking"),
			Time:  oneOf(t, "time", 0, 20*time.Microsecond, time.Millisecond, 15*time.Millisecond, 1500*time.Millisecond, longestSilence),
			Hurry: flip(t, "hurry"),
		}
		if flip(t, "flags") {
			s.Flags = oneOf(t, "flags", fabric.Delivery, injected, fabric.Inject, fabric.NoCompletion, fabric.More, fabric.Fence, fabric.Local, fabric.Background)
		}
		return s
	})
}

const injected = fabric.Inject | fabric.NoCompletion
