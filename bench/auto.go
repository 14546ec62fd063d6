//go:build linux

package main

import (
	"fmt"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

// bestPaths is auto, beside the provider that a user would otherwise have had to choose.
func bestPaths() section {
	s := section{title: "auto", intro: "Two hosts are network namespaces on this machine, joined by two cards of 1 Gbit/s. " +
		"Each host has one core, which its two ranks share. An allreduce is timed whole."}
	beside := func(provider, kind, title string, spec workload.Spec) row {
		r := own("auto", kind, title, spec)
		spec.Provider, spec.IdlePeers = provider, 0
		if r.peers = []contender{worker(provider, spec)}; spec.AnyCard {
			r.surroundings, r.guess = twoCards, 10+float64(spec.Size)/100
		}
		return r
	}
	for _, size := range []int{64, mib} {
		spec := pingpongSpec("auto", workload.Posted, size)
		s.rows = append(s.rows, beside("shm", "pingpong", "ping-pong", spec).bounds(1.15, 0))
		spec.IdlePeers, spec.IdleProvider = 16, "tcp"
		s.rows = append(s.rows, beside("shm", "idlepeers", "ping-pong, 16 idle tcp peers", spec).bounds(1.15, 0))
	}
	far := pingpongSpec("auto", workload.Posted, 64)
	far.AnyCard = true
	s.rows = append(s.rows, beside("tcp", "hosts", "ping-pong, two hosts", far).bounds(1.05, 0))
	for _, size := range []int{8, mib} {
		spec := workload.Spec{Pattern: workload.Collective, Provider: "auto", Size: size, Ranks: 4, AnyCard: true}
		r := beside("tcp", "allreduce", "allreduce, 4 ranks on two hosts", spec)
		r.transfers, r.placement, r.guess = 1, likeRanks, r.guess+50
		if size == mib {
			r.stretch = 4 // the second card is first measured
		}
		s.rows = append(s.rows, r)
	}
	return s
}

func failovers() section {
	s := section{title: "When a card fails", intro: "The figure is the longest wait for one of a series of 4 MiB messages on auto, " +
		"in milliseconds, and the target bounds it."}
	for card, which := range [cards]string{"first", "second"} {
		add := func(kind, title, fault string) {
			spec := workload.Spec{Pattern: workload.Failover, Provider: "auto", Size: 4 * mib, AnyCard: true, Fault: words(fault)}
			s.rows = append(s.rows, row{
				name: "failover/auto/" + kind + "/" + which, title: "the " + which + " card " + title,
				ours: worker(ourName, spec), placement: unpinned, surroundings: twoCards,
				figure: func(r workload.Result) float64 { return r.Usec / 1000 },
				target: 2000, absolute: true, fixed: job{iterations: 1},
			})
		}
		add("loud", "goes down", fmt.Sprintf("ip link set eth%d down", card))
		// Nobody has that hardware address, so no host is told of anything.
		add("silent", "drops its packets", fmt.Sprintf("ip neighbour replace %s lladdr 02:00:00:00:00:01 dev eth%d", cardAddress(card, serverEnd), card))
	}
	return s
}
