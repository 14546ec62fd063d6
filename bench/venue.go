//go:build linux

package main

import (
	"context"
	"errors"
)

// A venue is a row's placement and surroundings, set up afresh for one run.
type venue struct {
	server, client         site
	serverHost, clientHost string
	clear                  func() error
}

func (l *lab) prepare(ctx context.Context, r row) (venue, error) {
	v := venue{serverHost: loopback, clientHost: loopback, clear: func() error { return nil }}
	switch {
	case r.placement == oneCore:
		v.server.cpus, v.client.cpus = l.Cores[:1], l.Cores[:1]
	case len(l.Cores) < 2:
		return v, errors.New("it needs two CPUs")
	case r.placement == pinned, r.placement == likeRanks:
		v.server.cpus, v.client.cpus = l.Cores[:1], l.Cores[1:]
	}
	switch r.surroundings {
	case quiet:
	case noisyNeighbour:
		stop, err := startNeighbours(ctx, l.Tools[neighbour.name].Path, [][]int{v.server.cpus, v.client.cpus})
		if err != nil {
			return v, errors.Join(err, stop())
		}
		v.clear = stop
	case longPath, gigabitPath:
		line, err := openLine(paths[r.surroundings])
		if err != nil {
			return v, err
		}
		v.server.network, v.client.network = line.server.namespace, line.client.namespace
		v.serverHost, v.clientHost, v.clear = farServer, farClient, line.close
	case twoCards:
		h, err := openHosts(ctx)
		if err != nil {
			return v, err
		}
		v.server.network, v.client.network = h.server, h.client
		v.serverHost, v.clientHost, v.clear = cardAddress(0, serverEnd), cardAddress(0, clientEnd), h.close
	}
	return v, nil
}
