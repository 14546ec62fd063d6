//go:build linux

package main

import (
	"os"
	"path/filepath"
)

// ofi is apart from the catalogue, since our side needs cgo and libfabric's headers to build.
func ofi() section {
	s := section{title: "ofi", intro: "Both run on the same provider of C libfabric, so the difference is what the bridge adds."}
	for _, provider := range providers {
		r := versus("ofi", provider, "pingpong", 64, "ping-pong", taggedPingpong)
		ours := taggedPingpong.ours("ofi:"+provider, r.size).plan
		r.ours.tool, r.peers = recipe{folder: programsFolder + taggedPingpong.program, tags: "ofi"}.tool(), r.peers[:1]
		r.ours.plan = func(j job) plan {
			p := ours(j)
			if prefix := os.Getenv("C_PEERS"); prefix != "" {
				p.env = []string{"LD_LIBRARY_PATH=" + filepath.Join(prefix, "lib")}
			}
			return p
		}
		s.rows = append(s.rows, r)
	}
	return s
}
