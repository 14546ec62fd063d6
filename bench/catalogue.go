//go:build linux

package main

import (
	"github.com/go-ofi/gofabric/bench/internal/workload"
)

var providers = []string{"tcp", "shm"}

func catalogue() []section {
	return []section{
		core(), noisy(), besideNetConn(), placements(), calls(), bestPaths(), failovers(), buffers(), load(), tails(), rest(), connections(), collectives(),
		stoppedPeers(), besideTransfers(), remoteCalls(), scatteredPages(),
		sweep("tcp", 1, 8*mib, 2), sweep("shm", 1, 8*mib, 2),
	}
}

func free(group, provider, kind string, size int, title string, e exercise) row {
	r := versus(group, provider, kind, size, title+", nothing pinned", e)
	r.placement = unpinned
	return r
}

func placements() section {
	s := section{title: "Other placements", intro: "The rows with one core or one Go thread use blocking waits.", rows: []row{
		free("unpinned", "tcp", "stream", 64, "stream", taggedStream).bounds(0.15, 0),
		free("unpinned", "tcp", "stream", kib, "stream", taggedStream).bounds(0.25, 0),
		free("unpinned", "shm", "pingpong", 64, "ping-pong", taggedPingpong),
	}}
	for _, provider := range providers {
		shared := versus("onecore", provider, "sread", 64, "ping-pong, both ends on one core", blockingWaits)
		single := versus("oneproc", provider, "sread", 64, "ping-pong, GOMAXPROCS=1", blockingWaits)
		shared.placement, single.placement = oneCore, oneProc
		shared.guess = 500 // a peer that spins takes a whole time slice
		for _, r := range []row{shared, single} {
			r.peers = []contender{blockingWaits.libfabric(provider, r.size)}
			s.rows = append(s.rows, r.bounds(1, 0))
		}
	}
	return s
}

// own is a row whose work is one of our own workloads.
func own(group, kind, title string, spec workload.Spec) row {
	r := newRow(group, spec.Provider, kind, spec.Size, title)
	r.ours = worker(ourName, spec)
	r.transfers *= max(spec.Lanes, 1)
	if spec.Pattern == workload.Stream || spec.Pattern == workload.Bulk {
		r.transfers, r.windowed = 1, spec.Pattern == workload.Stream
	}
	return r
}

func pingpongSpec(provider string, c workload.Carrier, size int) workload.Spec {
	return workload.Spec{Pattern: workload.PingPong, Carrier: c, Provider: provider, Size: size, Percentiles: true}
}

func calls() section {
	s := section{title: "Ways to call", intro: "Blocking calls are set against our own post-and-poll. " +
		"A program that polls after every send is set against the peers' ordinary stream."}
	for _, provider := range providers {
		for _, r := range []row{
			own("calls", "sendrecv", "ping-pong with Send and Recv", pingpongSpec(provider, workload.Blocking, 64)),
			own("calls", "do", "tagged ping-pong with Do", pingpongSpec(provider, workload.Tagged, 64)),
		} {
			r.peers, r.noAllocs = []contender{worker("post and poll", pingpongSpec(provider, workload.Posted, 64))}, true
			s.rows = append(s.rows, r.bounds(1.2, 0))
		}
	}
	s.rows = append(s.rows, pollingEach("calls", "tcp"))
	return s
}

func pollingEach(group, provider string) row {
	r := own(group, "polleach", "stream, polling after every send", workload.Spec{Pattern: workload.Stream, Carrier: workload.Posted, Provider: provider, Size: 64})
	r.peers = taggedStream.peers(provider, 64)
	return r
}

func buffers() section {
	s := section{title: "Memory", intro: "A read is timed whole. Used buffers are written before each send and read after each receive, " +
		"and that time is counted."}
	for _, provider := range providers {
		for _, size := range []int{64, mib} {
			s.rows = append(s.rows, versus("memory", provider, "read", size, "RMA read on Register", rmaRead))
		}
		for _, size := range []int{64 * kib, mib} {
			spec := pingpongSpec(provider, workload.Posted, size)
			spec.Touch, spec.Percentiles = true, false
			r := own("memory", "used", "ping-pong, used buffers", spec)
			r.peers, r.baselines = []contender{libfabricUsingBuffers(provider, size)}, []contender{withoutLibrary(provider, spec)}
			s.rows = append(s.rows, r)
		}
	}
	for _, size := range []int{64, mib} {
		s.rows = append(s.rows, versus("memory", "shm", "read-alloc", size, "RMA read on Alloc", rmaRead.on(allocated)))
	}
	return s
}

func load() section {
	s := section{title: "Under load", intro: "With 64 conversations at once, the time is the run's divided by all their transfers, " +
		"while p50 and p99 are what one of them waits. The sockets have a connection and a goroutine for each."}
	for _, provider := range providers {
		lanes := pingpongSpec(provider, workload.Tagged, 64)
		lanes.Lanes = 64
		many := lanes
		many.Pattern = workload.ManyPeers
		garbage := pingpongSpec(provider, workload.Blocking, 64)
		garbage.Garbage = true

		add := func(kind, title string, ours, theirs workload.Spec, where placement) {
			r := own("load", kind, title, ours)
			r.peers, r.placement, r.guess = []contender{withoutLibrary(provider, theirs)}, where, 4*r.guess
			s.rows = append(s.rows, r)
		}
		add("peers", "ping-pong, 64 active peers", many, lanes, pinned)
		add("goroutines", "ping-pong, 64 goroutines on one endpoint", lanes, lanes, unpinned)
		add("garbage", "ping-pong, busy garbage collector", garbage, garbage, unpinned)
	}
	r := own("load", "idlepeers", "ping-pong, 255 idle peers", amongIdlePeers())
	r.peers = []contender{worker("alone", pingpongSpec("shm", workload.Posted, 64))}
	s.rows = append(s.rows, r.bounds(1.2, 0))
	return s
}

func amongIdlePeers() workload.Spec {
	spec := pingpongSpec("shm", workload.Posted, 64)
	spec.IdlePeers = 255
	return spec
}

func tails() section {
	s := section{title: "The 99th percentile", intro: "These figures are p99, not means. UCX's covers only the last 2,048 round trips of a run, " +
		"and C fabtests report none."}
	for _, provider := range providers {
		spec := pingpongSpec(provider, workload.Posted, 64)
		r := own("tail", "pingpong", "ping-pong", spec)
		r.peers, r.baselines = []contender{taggedPingpong.ucxPeer(provider, 64)}, []contender{withoutLibrary(provider, spec)}
		r.figure = func(r workload.Result) float64 { return r.P99 }
		s.rows = append(s.rows, r)
	}
	return s
}

func rest() section {
	s := section{title: "At rest", intro: "The target bounds the figure itself. Memory is that of the process which the peers are attached to, shared pages included."}
	for _, provider := range providers {
		s.rows = append(s.rows, row{
			name: "idle/" + provider + "/cpu", title: provider + ", CPU of a connected endpoint, % of a core", target: 0.1, absolute: true, fixed: job{iterations: minIterations},
			ours:   worker(ourName, workload.Spec{Pattern: workload.Idle, Carrier: workload.Blocking, Provider: provider}),
			figure: func(r workload.Result) float64 { return r.CPUPercent },
		})
	}
	spec := amongIdlePeers()
	spec.Percentiles = false
	s.rows = append(s.rows, row{
		name: "idle/shm/memory", title: "shm, resident memory for each of 255 idle peers, KiB", target: 64, absolute: true, fixed: job{iterations: minIterations},
		ours: worker(ourName, spec), figure: func(r workload.Result) float64 { return r.PeerKiB },
	})
	return s
}

func sweep(provider string, from, to, factor int) section {
	s := section{title: "Ping-pong by size on " + provider, intro: "Growth is our time over that for half the size, " +
		"so much more than 2 is a step, or where the peers have it too, the end of a cache.", sweep: true}
	for size := from; size <= to; size *= factor {
		r := versus("sweep", provider, "pingpong", size, "ping-pong", taggedPingpong)
		r.stretch, r.slow = 0.5, true
		s.rows = append(s.rows, r.bounds(1.1, 0))
	}
	return s
}
