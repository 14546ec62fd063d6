// Package memlink is a link that stays in one process and misbehaves on request, for tests of the
// engine. Importing it registers the provider "mem".
//
// It takes every liberty that package link allows, and panics if the engine breaks its side of that
// contract. All that happens is timed by Go's timers and drawn from a seed, so under testing/synctest
// a run takes no real time and can be repeated.
package memlink

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Faults says how a network's links behave. The zero value is a prompt and roomy link.
type Faults struct {
	Seed       uint64
	Delay      time.Duration // the most that any one step takes
	MaxChunk   int           // if more than twice wire.SmallPayload
	Capacity   int           // bytes on the way, beyond which a link takes no more; zero is no limit
	Lend       bool          // chunks may be borrowed, and are then read late
	Split      bool          // the stream is cut anywhere, and chunks may come through windows that are kept
	Resume     bool          // sessions may go on over another link; nothing is borrowed then
	Direct     bool          // links may Put and Get
	Unverified bool          // a dialler's name is not vouched for, as behind NAT
	Alias      bool          // a dialler is also known by its name and "/alias"
	Moves      int           // how often a session that can resume goes to a new link
	Settles    bool          // that link cannot resume, and is spared by Cut, as shm is beside tcp
	Breach     Breach
}

// Breach is a way to break the contract of package link, which shows that a test would notice.
type Breach uint8

// The breaches.
const (
	Corrupts      Breach = iota + 1 // a long payload's last byte changes
	ReadsLate                       // a payload is read after Write has returned, and was not borrowed
	IgnoresRecall                   // a loan is given back, and still used
	LosesPuts                       // a Put has no effect
)

// Network joins hosts.
type Network struct {
	faults Faults

	// mu guards all of the network, and is taken after a domain's lock.
	mu        sync.Mutex
	listeners map[string]*listener
	hosts     []*Host
}

// New returns a network without hosts.
func New(f Faults) *Network { return &Network{faults: f, listeners: make(map[string]*listener)} }

// Close forgets the hosts, whose domains have been closed.
func (n *Network) Close() {
	for _, h := range n.hosts {
		hosts.Delete(h.domain)
	}
}

// Host stands for a process.
type Host struct {
	network *Network
	domain  string
	index   int

	ends        []*end
	dials       map[string]int
	silentUntil time.Time
	dead        bool
}

var (
	hosts      sync.Map // by Host.domain
	hostSerial atomic.Int64

	errReset = errors.New("connection reset")
)

// NewHost adds a host.
func (n *Network) NewHost() *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	h := &Host{network: n, domain: fmt.Sprint("host", hostSerial.Add(1)), index: len(n.hosts), dials: make(map[string]int)}
	n.hosts = append(n.hosts, h)
	hosts.Store(h.domain, h)
	return h
}

// Domain is the Hints.Domain that opens an endpoint on h.
func (h *Host) Domain() string { return h.domain }

// Cut resets h's connections with other, and loses what is on its way. The other is told after a lag.
func (h *Host) Cut(other *Host, lag time.Duration) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	for _, e := range h.ends {
		if e.peer.host == other && !e.final && !e.peer.final {
			e.sever()
			e.hangUp(errReset)
			if e.peer.hungUp == nil && other != h {
				e.peer.hangUp(errReset)
				e.peer.downAt = e.peer.downAt.Add(lag)
			}
		}
	}
}

// Silence holds up all that is sent to or by h, for d from now.
func (h *Host) Silence(d time.Duration) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.silentUntil = later(h.silentUntil, time.Now().Add(d))
}

// Kill frees h's names and ends its connections, as a signal would. With unplugged, its peers are not
// told. Its endpoints can reach nobody afterwards, and still have to be closed.
func (h *Host) Kill(unplugged bool) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	h.dead = true
	for name, l := range n.listeners {
		if l.host == h {
			delete(n.listeners, name)
		}
	}
	for _, e := range slices.Clone(h.ends) {
		if unplugged {
			e.sever()
		} else {
			e.peer.hangUp(io.EOF)
		}
		e.severed, e.peer.severed = true, true
		e.hangUp(errReset)
	}
}

// dice returns a source of its own for each thing that draws, so that the order in which the engine
// serves its connections does not change what happens to them.
func (n *Network) dice(identity ...any) dice {
	hash := fnv.New64a()
	fmt.Fprintln(hash, identity...)
	return dice{rand.New(rand.NewPCG(n.faults.Seed, hash.Sum64())), n.faults.Delay}
}

type dice struct {
	*rand.Rand
	longest time.Duration
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// delay is never zero and seldom the same, so that the clock and not the scheduler orders events.
func (d dice) delay() time.Duration {
	return 1 + time.Duration(d.Int64N(int64(time.Microsecond+d.longest>>d.IntN(6))))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
