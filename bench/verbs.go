//go:build linux

package main

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
)

// verbs is apart from the catalogue, since it needs an RDMA device's network and not a namespace.
func verbs() section {
	s := section{title: "verbs", intro: "fi_pingpong -p verbs -e msg, with one process on each core and no warm-up."}
	ours := recipe{folder: programsFolder + "fi_pingpong", tags: "verbs"}.tool()
	for _, c := range []struct{ size, iterations int }{{64, 10_000}, {4 * kib, 10_000}, {64 * kib, 1000}, {mib, 100}} {
		run := func(j job) plan {
			return pingpongPlan(words("-p verbs -e msg"), c.size, j, cmp.Or(os.Getenv("RDMA_ADDR"), loopback))
		}
		r := newRow("rdma", "verbs", "pingpong", c.size, "ping-pong")
		r.ours, r.peers = contender{name: ourName, tool: ours, plan: run}, []contender{{name: libfabricName, tool: systemPingpong, plan: run}}
		r.fixed = job{iterations: c.iterations}
		s.rows = append(s.rows, r)
	}
	return s
}

// systemPingpong ignores C_PEERS, since only the system's libfabric is linked to the system's RDMA drivers.
var systemPingpong = tool{name: "the system's fi_pingpong", install: func(ctx context.Context, _ workshop) (installed, error) {
	path, err := exec.LookPath("fi_pingpong")
	if err != nil {
		return installed{}, errNoPingpong
	}
	return onLibfabric(ctx, "", path, "the fi_pingpong on the PATH")
}}

func hasRDMADevice() bool {
	devices, _ := os.ReadDir("/sys/class/infiniband")
	return len(devices) > 0
}

// emulate starts this program again in a guest that has a Soft-RoCE device.
func emulate(ctx context.Context, l *lab, args []string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l.Network = "Soft-RoCE under emulation, for want of an RDMA device"
	cmd := command(ctx, append([]string{filepath.Join(l.Root, "tools", "rdma-vm"), self}, args...), l.handOver())
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd, cmd.Start()
}
