//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

const (
	roundTrip = 20 * time.Millisecond
	// The two hosts' addresses are of the range for benchmarks, and lead nowhere else.
	farServer, farClient = "198.18.0.1", "198.18.0.2"
	tunDevice            = "/dev/net/tun"
	// A long queue keeps the device from losing anything.
	lineQueue = 1 << 13
	// socketBuffers are those of a host that is set up for long paths. Linux's default of 4 MiB for sending would
	// hold every contender to 200 MB/s, and hide a library's own limit.
	socketBuffers = "4096 131072 33554432"
)

// A path is what a line is like.
type path struct {
	roundTrip time.Duration
	mtu       int
	// With a rate, a packet that would wait for its turn longer than backlog is dropped, as by a switch.
	bitsPerSecond float64
	backlog       time.Duration
}

var paths = map[surroundings]path{
	longPath:    {roundTrip: roundTrip, mtu: 65535}, // large packets keep the line from being the limit
	gigabitPath: {mtu: 9000, bitsPerSecond: 1e9, backlog: 5 * time.Millisecond},
}

var delayLine = tool{name: "delay line", install: func(context.Context, workshop) (installed, error) {
	if err := unix.Access(tunDevice, unix.R_OK|unix.W_OK); err != nil {
		return installed{}, missingError(fmt.Sprintf("the delay line, which needs %s: %v", tunDevice, err))
	}
	return installed{}, nil
}}

// A line joins two network namespaces of its own, and holds each packet as its path would. Unlike netem,
// it needs nothing of the kernel but TUN.
type line struct {
	path
	server, client lineEnd
	carrying       sync.WaitGroup
}

type lineEnd struct{ namespace, tun *os.File }

func openLine(p path) (*line, error) {
	l := &line{path: p}
	if err := errors.Join(l.server.open(farServer, farClient, p.mtu), l.client.open(farClient, farServer, p.mtu)); err != nil {
		_ = l.close() // a part of it was never opened
		return nil, fmt.Errorf("the delay line: %w", err)
	}
	l.carry(l.server.tun, l.client.tun)
	l.carry(l.client.tun, l.server.tun)
	return l, nil
}

func (l *line) close() error {
	defer l.carrying.Wait()
	return errors.Join(l.server.tun.Close(), l.client.tun.Close(), l.server.namespace.Close(), l.client.namespace.Close())
}

func (l *line) carry(from, to *os.File) {
	type packet struct {
		bytes []byte
		due   time.Time
	}
	inFlight := make(chan packet, lineQueue)
	l.carrying.Go(func() {
		defer close(inFlight)
		var leaves time.Time // when the last packet has had its turn
		for buf := make([]byte, l.mtu); ; {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			if now := time.Now(); leaves.Before(now) {
				leaves = now
			} else if l.bitsPerSecond > 0 && leaves.Sub(now) > l.backlog {
				continue
			}
			if l.bitsPerSecond > 0 {
				leaves = leaves.Add(time.Duration(float64(8*n) / l.bitsPerSecond * float64(time.Second)))
			}
			inFlight <- packet{slices.Clone(buf[:n]), leaves.Add(l.roundTrip / 2)}
		}
	})
	l.carrying.Go(func() {
		for p := range inFlight {
			workload.SleepUntil(p.due)
			_, _ = to.Write(p.bytes) // it fails once the line is closed
		}
	})
}

func (e *lineEnd) open(own, peer string, mtu int) error {
	return inNetwork(nil, func() (err error) {
		if e.namespace, err = os.Open(threadsNetwork); err != nil {
			return err
		}
		const name = "line"
		if e.tun, err = openTUN(name); err != nil {
			return err
		}
		address := func(text string) func(*unix.Ifreq) error {
			return func(r *unix.Ifreq) error { return r.SetInet4Addr(netip.MustParseAddr(text).AsSlice()) }
		}
		return errors.Join(
			os.WriteFile("/proc/sys/net/ipv4/tcp_rmem", []byte(socketBuffers), 0),
			os.WriteFile("/proc/sys/net/ipv4/tcp_wmem", []byte(socketBuffers), 0),
			raise("lo"),
			configure(name, unix.SIOCSIFADDR, address(own)),
			configure(name, unix.SIOCSIFDSTADDR, address(peer)),
			configure(name, unix.SIOCSIFMTU, integer(uint32(mtu))),
			configure(name, unix.SIOCSIFTXQLEN, integer(lineQueue)),
			raise(name))
	})
}

// openTUN hands the device to Go's poller only once it has an interface, before which it cannot be polled.
func openTUN(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open(tunDevice, unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: tunDevice, Err: err}
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, errors.Join(os.NewSyscallError("TUNSETIFF", err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), tunDevice), nil
}
