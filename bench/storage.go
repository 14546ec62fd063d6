//go:build linux

package main

import (
	"fmt"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

const grpcName = "gRPC"

func remoteCalls() section {
	const callers, transfers, value = 64, 8, 4 * mib
	s := section{title: "rpc", intro: "The time is that of a whole call, or with many callers the run's divided by all their calls. " +
		"gRPC runs on loopback TCP beside tcp, and on a Unix socket beside shm. Its values go on one stream, with no reply to each. Nothing is pinned."}
	for _, provider := range providers {
		network, alone := "tcp", 0.3
		if provider == "shm" {
			network, alone = "unix", 0.05
		}
		add := func(kind, title string, spec workload.Spec, flags string, target float64) {
			spec.Provider = provider
			r := own("rpc", kind, title, spec)
			theirs := grpcOver(grpcName, network, min(spec.Size, value-16), flags) // its limit counts the framing
			theirs.guess = 100/float64(spec.Lanes) + 10 + float64(spec.Size)/1000
			r.peers, r.placement, r.transfers = []contender{theirs}, unpinned, spec.Lanes
			s.rows = append(s.rows, r.bounds(target, 0))
		}
		add("call", "call", workload.Spec{Pattern: workload.Calls, Size: 64, Lanes: 1}, "", alone)
		add("callers", "call, 64 callers", workload.Spec{Pattern: workload.Calls, Size: 64, Lanes: callers}, fmt.Sprint("-callers ", callers), 0.33)
		add("put", "value", workload.Spec{Pattern: workload.Puts, Size: value, Lanes: 1}, "-stream", 0.66)
	}
	s.rows = append(s.rows, row{
		name: "rpc/tcp/beside", title: "tcp at 1 Gbit/s, 1 KiB call beside eight 4 MiB values",
		ours:      worker(ourName, workload.Spec{Pattern: workload.BesidePuts, Provider: "tcp", Size: value, Lanes: transfers}),
		peers:     []contender{grpcOver(grpcName, "tcp", kib, fmt.Sprint("-beside ", transfers))},
		placement: unpinned, surroundings: gigabitPath, target: 1, fixed: job{warmup: 50, iterations: 100},
	})
	return s
}

func scatteredPages() section {
	const pages = 2000
	s := section{title: "Scattered pages", intro: "One operation moves 2,000 pages of registered memory, in a random order at each end. " +
		"The ratio is against the same bytes in one piece."}
	for _, provider := range providers {
		for _, pattern := range []workload.Pattern{workload.WritePages, workload.ReadPages} {
			for _, page := range []struct {
				size int
				rate float64 // the least, of one piece's
			}{{4 * kib, 0.65}, {32 * kib, 0.85}} {
				whole := workload.Spec{Pattern: pattern, Provider: provider, Size: pages * page.size}
				scattered := whole
				scattered.Pages = pages
				r := newRow("pages", provider, string(pattern), page.size, "pages, "+string(pattern))
				r.ours, r.peers = worker(ourName, scattered), []contender{worker("one piece", whole)}
				r.fixed = job{warmup: 3, iterations: 320 * kib / page.size}
				s.rows = append(s.rows, r.bounds(float64(int(100/page.rate))/100, 0))
			}
		}
	}
	return s
}
