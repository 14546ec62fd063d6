//go:build linux

package main

import (
	"github.com/go-ofi/gofabric/bench/internal/workload"
)

// The rows named core/ are those that a change to the data path is judged by.

func core() section {
	tagged := func(provider, kind string, size int, title string, e exercise, p workload.Pattern, carriers ...workload.Carrier) row {
		r := versus("core", provider, kind, size, title, e)
		for _, c := range carriers {
			r.baselines = append(r.baselines, over(c, workload.Spec{Pattern: p, Size: size}))
		}
		return r
	}
	pingpong := func(provider string, size int, carriers ...workload.Carrier) row {
		return tagged(provider, "pingpong", size, "ping-pong", taggedPingpong, workload.PingPong, carriers...)
	}
	stream := func(provider string, size int, carriers ...workload.Carrier) row {
		return tagged(provider, "stream", size, "stream", taggedStream, workload.Stream, carriers...)
	}
	onAlloc := func(size int) row {
		return versus("core", "shm", "pingpong-alloc", size, "ping-pong on Alloc", taggedPingpong.on(allocated))
	}
	return section{title: "Latency and rate", intro: "One process on each core, and ordinary slices, unless a row says otherwise.", rows: []row{
		pingpong("tcp", 64, workload.Socket, workload.TCP).bounds(0.95, 0.84),
		versus("core", "tcp", "sread", 64, "ping-pong, blocking waits", blockingWaits).againstLibfabric().bounds(0.40, 0.25),
		stream("tcp", 64, workload.Socket, workload.TCP).bounds(0.08, 0.04),
		pingpong("tcp", mib, workload.Socket, workload.TCP).bounds(1.05, 0.70),
		rma("tcp", 64, registered).bounds(0.95, 0.84),
		free("core", "tcp", "unpinned", 64, "ping-pong", taggedPingpong).bounds(1.00, 0.85),
		free("core", "tcp", "unpinned", 4*kib, "ping-pong", taggedPingpong).bounds(1.00, 0.85),
		pingpong("shm", 64, workload.Unix).bounds(1.00, 0.75),
		stream("shm", 64, workload.Unix).bounds(1.00, 0.65),
		pollingEach("core", "shm").bounds(1.50, 1.00),
		pingpong("shm", 64*kib, workload.Unix).bounds(0.80, 0.55),
		onAlloc(64*kib).bounds(0.40, 0.25),
		pingpong("shm", mib, workload.Unix).bounds(0.70, 0.50),
		onAlloc(mib).bounds(0.60, 0.35),
		stream("shm", mib).againstLibfabric().bounds(0.70, 0.45),
		rma("shm", 64, registered).bounds(2.00, 1.00),
		rma("shm", 64, allocated).bounds(1.00, 0.75),
		rma("shm", mib, registered).bounds(0.70, 0.50),
		rma("shm", mib, allocated).bounds(0.45, 0.20),
	}}
}

func rma(provider string, size int, m memory) row {
	e := rmaPingpong.on(m)
	if provider == "tcp" {
		e = e.with("-e msg")
	}
	if m == allocated {
		return versus("core", provider, "rma-alloc", size, "RMA ping-pong on Alloc", e)
	}
	return versus("core", provider, "rma", size, "RMA ping-pong on Register", e)
}

func noisy() section {
	beside := func(r row, target float64) row {
		r.name, r.surroundings = r.name+"/noisy", noisyNeighbour
		r.guess *= 20 // a run that turns out too short is made again, which is cheaper than one far too long
		r.stretch = 2
		return r.bounds(target, 0)
	}
	return section{
		title: "Beside a noisy neighbour",
		intro: "Each core is taken away for 0.3 ms every 1 to 4 ms, and whenever it is idle, as by a busy hypervisor.",
		rows: []row{
			beside(versus("core", "tcp", "pingpong", 64, "ping-pong", taggedPingpong), 0.95),
			beside(rma("tcp", 64, registered).againstLibfabric(), 1.00),
			beside(rma("shm", 64, allocated).againstLibfabric(), 0.70),
			beside(versus("core", "shm", "pingpong", mib, "ping-pong", taggedPingpong).againstLibfabric(), 0.80),
			beside(rma("shm", mib, registered).againstLibfabric(), 0.80),
		},
	}
}

func besideNetConn() section {
	against := func(kind, title string, spec workload.Spec, target float64) row {
		r := own("core", kind, "", spec)
		r.title, r.placement, r.peers = spec.Provider+", "+title, unpinned, []contender{over(workload.TCP, spec)}
		return r.bounds(target, 0)
	}
	cpu := func(provider string) row {
		spec := workload.Spec{Pattern: workload.Paced, Carrier: workload.Blocking, Provider: provider, Size: 64}
		r := against("cpu", "a server's CPU at 5,000 requests a second, % of a core", spec, 1.10)
		r.guess, r.stretch = float64(workload.Interval.Microseconds())/2, 3
		r.figure = func(r workload.Result) float64 { return r.CPUPercent }
		return r
	}
	copying := func(provider string, target float64) row {
		const write, writes = 64 * kib, 512 * mib / (64 * kib)
		spec := workload.Spec{Pattern: workload.Bulk, Carrier: workload.Fabnet, Provider: provider, Size: write}
		r := against("fabnet", "512 MiB on fabnet in 64 KiB writes, ms", spec, target)
		r.fixed = job{warmup: writes / 16, iterations: writes}
		r.figure = func(r workload.Result) float64 { return r.Usec * writes / 1000 }
		return r
	}
	far := func(kind, title string, c workload.Carrier) row {
		spec := workload.Spec{Pattern: workload.Bulk, Carrier: c, Provider: "tcp", Size: mib}
		r := against(kind, title+" over a 20 ms round trip", spec, 1/0.70) // 0.70 of net.Conn's rate
		// Both move the same bytes, since a shorter run would be more of TCP's slow start.
		r.surroundings, r.slow, r.fixed = longPath, true, job{warmup: 128, iterations: 512}
		return r
	}
	secure := func(p workload.Pattern, size int, title string, target float64) row {
		spec := workload.Spec{Pattern: p, Carrier: workload.Blocking, Provider: "tcp", Size: size, Encrypted: true}
		r := against("tls", title+" with TLS", spec, target)
		r.guess *= 3
		return r
	}
	return section{title: "Beside net.Conn", intro: "The other is a TCP net.Conn, under crypto/tls where we have TLS. Nothing is pinned.", rows: []row{
		cpu("tcp"),
		cpu("shm"),
		copying("tcp", 1.10),
		copying("shm", 0.70),
		far("far-send", "1 MiB Sends", workload.Blocking),
		far("far-fabnet", "1 MiB writes on fabnet", workload.Fabnet),
		secure(workload.PingPong, 64, "64 B ping-pong", 0.70),
		secure(workload.Bulk, mib, "1 MiB Sends", 1.10),
	}}
}
