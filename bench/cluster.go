//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

func connections() section {
	s := section{title: "fabnet and gRPC", intro: "The ratio is against a loopback TCP net.Conn, and nothing is pinned. " +
		"For gRPC the time is that of a whole call, or of one message of a stream."}
	conn := func(provider string) row {
		spec := pingpongSpec(provider, workload.Fabnet, 64)
		r := own("fabnet", "pingpong", "ping-pong on fabnet", spec)
		r.peers, r.baselines, r.placement = []contender{over(workload.TCP, spec)}, []contender{over(workload.Unix, spec)}, unpinned
		return r
	}
	call := func(kind string, size int, title, flags string) row {
		r := newRow("grpc", "shm", kind, size, title)
		r.ours = grpcOver(ourName, "fabric", size, flags)
		r.peers = []contender{grpcOver(carrierNames[workload.TCP], "tcp", size, flags)}
		r.baselines = []contender{grpcOver(carrierNames[workload.Unix], "unix", size, flags)}
		r.placement, r.transfers, r.guess = unpinned, 1, 100
		return r
	}
	s.rows = []row{
		conn("shm").bounds(0.2, 0),
		conn("tcp"),
		call("unary", 64, "gRPC unary call", ""),
		call("stream", 64*kib, "gRPC stream", "-stream"),
	}
	return s
}

func grpcOver(name, network string, size int, flags string) contender {
	return contender{name: name, tool: recipe{folder: "examples/grpc"}.tool(), plan: func(j job) plan {
		addr := j.addr()
		if network == "unix" {
			addr = "@gofabric-bench-" + addr
		}
		return plan{
			server: words("-network", network, "-listen", addr), servesOn: true,
			client: words("-network", network, "-dial", addr, "-n", j.iterations, "-warmup", j.warmup, "-size", size, flags),
			env:    []string{"FI_PROVIDER=shm"}, ready: hasSpoken, parse: parseJSON,
		}
	}}
}

func collectives() section {
	s := section{title: "Collectives", intro: "Ranks are pinned to two cores, so four share them, which costs MPICH most since it never sleeps. " +
		"The time is that of a whole operation, which sums float64. A reduce-scatter's size is that of the whole vector, or for 8 B of each block."}
	for _, ranks := range []int{2, 4} {
		for _, provider := range providers {
			s.rows = append(s.rows, collective(provider, "barrier", ranks, 0).bounds(0, 1))
			for _, operation := range []string{"allreduce", "reducescatter"} {
				for _, size := range []int{8, mib, 64 * mib} {
					s.rows = append(s.rows, collective(provider, operation, ranks, size).bounds(1, 0.8))
				}
			}
		}
	}
	return s
}

// collective is named group/provider/operation/size/ranks.
func collective(provider, operation string, ranks, size int) row {
	spec := workload.Spec{Pattern: workload.Collective, Provider: provider, Size: size, Ranks: ranks, Scatter: operation == "reducescatter"}
	r := own("group", operation, strings.Replace(operation, "reducescatter", "reduce-scatter", 1), spec)
	if size == 0 {
		r.name, r.title = "group/"+provider+"/barrier", provider+", barrier"
	}
	r.name, r.title = fmt.Sprintf("%s/%d", r.name, ranks), fmt.Sprintf("%s, %d ranks", r.title, ranks)
	peer := mpich(provider, operation, ranks, size)
	if ranks > 2 {
		r.guess, peer.guess = 4*r.guess+20, 4*r.guess+4000 // each of its steps waits for the scheduler
	}
	r.peers, r.transfers, r.placement, r.slow = []contender{peer}, 1, likeRanks, size > mib
	return r
}
