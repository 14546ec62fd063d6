//go:build linux

package main

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

// A section is rows that share a table.
type section struct {
	title, intro string
	rows         []row
	sweep        bool // its rows are one exercise at rising sizes
}

// A row is one comparison.
type row struct {
	name, title  string
	note         string // on how its ratio is taken
	ours         contender
	peers        []contender // the ratio is against the best of these
	baselines    []contender // only shown
	before       *contender  // ours from the other checkout
	placement    placement
	surroundings surroundings
	// figure picks what is compared; nil means the mean time.
	figure func(workload.Result) float64
	// target and goal bound the ratio, or our own figure if absolute is set. The target is required, and the
	// goal hoped for. Zero means none.
	target, goal float64
	absolute     bool
	noAllocs     bool // the target also forbids allocation

	size      int
	fixed     job     // its counts, if they do not depend on -time
	transfers int     // in one iteration
	guess     float64 // microseconds for a transfer, to size the first run
	stretch   float64 // its runs' length over -time; zero means 1
	slow      bool    // it is measured only in every third round
	windowed  bool    // its iterations come in whole windows
}

func (r row) contenders() []contender {
	all := slices.Concat([]contender{r.ours}, r.peers, r.baselines)
	if r.before != nil {
		all = append(all, *r.before)
	}
	return all
}

func (r row) bounds(target, goal float64) row {
	r.target, r.goal = target, goal
	return r
}

// againstLibfabric leaves the other peers out of the ratio.
func (r row) againstLibfabric() row {
	r.peers, r.baselines = r.peers[:1], slices.Concat(r.peers[1:], r.baselines)
	r.note = "against libfabric"
	return r
}

// surroundings are what all the contenders of a row must put up with.
type surroundings int

const (
	quiet surroundings = iota
	noisyNeighbour
	longPath
	gigabitPath
	twoCards
)

var toolFor = map[surroundings]tool{noisyNeighbour: neighbour, longPath: delayLine, gigabitPath: delayLine, twoCards: iproute}

// A placement says where the two ends run.
type placement int

const (
	pinned    placement = iota // each on a core of its own
	unpinned                   // wherever the kernel likes
	likeRanks                  // pinned, and each in a session of its own as mpiexec has it, since the kernel shares time by session
	oneCore                    // both on the same core
	oneProc                    // unpinned, with GOMAXPROCS=1
)

// choose keeps the rows whose names match, with or without their peers and the other checkout.
func choose(all []section, pattern *regexp.Regexp, peers, against bool) (chosen []section) {
	for _, s := range all {
		s.rows = slices.DeleteFunc(s.rows, func(r row) bool { return !pattern.MatchString(r.name) })
		for i := range s.rows {
			r := &s.rows[i]
			if !peers {
				r.peers, r.baselines, r.note = nil, nil, ""
			}
			if !peers && !r.absolute {
				r.target, r.goal = 0, 0
			}
			if against {
				r.before = new(r.ours.before())
			}
		}
		if len(s.rows) > 0 {
			chosen = append(chosen, s)
		}
	}
	return chosen
}

const (
	kib = 1 << 10
	mib = 1 << 20
)

// sizeNames returns a size as it stands in a row's name, and in its title.
func sizeNames(size int) (short, long string) {
	switch {
	case size >= mib:
		return fmt.Sprintf("%dm", size/mib), fmt.Sprintf("%d MiB", size/mib)
	case size >= kib:
		return fmt.Sprintf("%dk", size/kib), fmt.Sprintf("%d KiB", size/kib)
	default:
		return fmt.Sprintf("%db", size), fmt.Sprintf("%d B", size)
	}
}

// newRow is named group/provider/kind/size.
func newRow(group, provider, kind string, size int, title string) row {
	short, long := sizeNames(size)
	r := row{
		name: group + "/" + provider + "/" + kind + "/" + short, title: provider + ", " + long + " " + title,
		size: size, transfers: 2, guess: 6 + float64(size)/3000,
	}
	if provider == "shm" {
		r.guess = 0.4 + float64(size)/8000
	}
	return r
}

// versus sets one of our fabtests programs against its C twin and UCX.
func versus(group, provider, kind string, size int, title string, e exercise) row {
	r := newRow(group, provider, kind, size, title)
	r.ours, r.peers, r.transfers = e.ours(provider, size), e.peers(provider, size), e.transfers
	r.windowed = e.window > 1
	return r
}
