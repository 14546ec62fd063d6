//go:build linux

package main

import (
	"fmt"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

func stoppedPeers() section {
	s := section{title: "With a stopped peer", intro: "Times are in milliseconds, and the target bounds the figure itself. The peer has had SIGSTOP."}
	for _, provider := range providers {
		add := func(kind, title string, pattern workload.Pattern, lanes int, target float64) {
			s.rows = append(s.rows, row{
				name: "stopped/" + provider + "/" + kind, title: provider + ", " + title, placement: unpinned,
				ours:   worker(ourName, workload.Spec{Pattern: pattern, Provider: provider, Size: 8 * mib, Lanes: lanes}),
				figure: func(r workload.Result) float64 { return r.Usec / 1000 },
				target: target, absolute: true, fixed: job{iterations: 1},
			})
		}
		add("deadline", "the latest return after a deadline, of a read, a write and a send", workload.Deadline, 1, 100)
		add("close", "Region.Close under its writes", workload.RegionClose, 1, 100)
		for _, receives := range []int{1, 16} {
			add(fmt.Sprint("sender/", receives), fmt.Sprintf("another client's wait behind its messages, with %d posted", receives), workload.StoppedSender, receives, 1000)
		}
	}
	return s
}

func besideTransfers() section {
	const transfers = 8
	s := section{title: "Beside long transfers", intro: "The time is that of a whole round trip of 1 KiB, which shares its connection with " +
		"the transfers. On shm the figure is a percentage of the write's time, and the target bounds it. That row keeps three threads busy."}
	add := func(kind, title string, pattern workload.Pattern) {
		s.rows = append(s.rows, row{
			name: "beside/tcp/" + kind, title: "tcp at 1 Gbit/s, beside eight 4 MiB " + title,
			ours:      worker(ourName, workload.Spec{Pattern: pattern, Provider: "tcp", Size: 4 * mib, Lanes: transfers}),
			peers:     []contender{grpcOver(grpcName, "tcp", kib, fmt.Sprint("-beside ", transfers))},
			placement: unpinned, surroundings: gigabitPath, target: 1, fixed: job{warmup: 50, iterations: 100},
		})
	}
	add("reads", "reads", workload.BesideReads)
	add("writes", "writes with Background", workload.BesideWrites)
	mapped := workload.Spec{Pattern: workload.BesideMapped, Provider: "shm", Size: 512 * mib}
	apart := mapped
	apart.Apart = true
	s.rows = append(s.rows, row{
		name: "beside/shm/write", title: "shm, beside a 512 MiB write to Alloc memory, %", placement: unpinned,
		ours: worker(ourName, mapped), baselines: []contender{worker("in another domain", apart)},
		figure: func(r workload.Result) float64 { return 100 * r.Usec / r.Transfer },
		target: 1, absolute: true, fixed: job{warmup: 2, iterations: 2},
	})
	return s
}
