//go:build linux

package main

import (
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
	s := section{title: "Collectives", intro: "Two ranks, one on each core. The time is that of a whole operation, and an allreduce sums float64."}
	for _, provider := range providers {
		for _, size := range []int{0, 8, mib} {
			r := own("group", "allreduce", "allreduce", workload.Spec{Pattern: workload.Collective, Provider: provider, Size: size})
			if size == 0 {
				r.name, r.title = "group/"+provider+"/barrier", provider+", barrier"
			}
			r.peers, r.transfers, r.placement = []contender{mpich(provider, size)}, 1, likeRanks
			s.rows = append(s.rows, r.bounds(0, 1))
		}
	}
	return s
}
