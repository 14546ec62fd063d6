//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

const (
	cards = 2
	// These end the two hosts' addresses.
	serverEnd, clientEnd = 1, 2
)

var iproute = tool{name: "iproute2", install: func(context.Context, workshop) (installed, error) {
	for _, program := range []string{"ip", "tc"} {
		if _, err := exec.LookPath(program); err != nil {
			return installed{}, missingError(program + ", of iproute2, which joins two hosts")
		}
	}
	return installed{}, nil
}}

// cardAddress is of the range for benchmarks, and leads nowhere else.
func cardAddress(card, end int) string { return fmt.Sprintf("198.18.%d.%d", card, end) }

// hosts is two network namespaces, joined by veth pairs of 1 Gbit/s. Card n is ethn.
type hosts struct{ server, client *os.File }

func openHosts(ctx context.Context) (*hosts, error) {
	h := new(hosts)
	var err error
	for _, namespace := range []**os.File{&h.server, &h.client} {
		err = errors.Join(err, inNetwork(nil, func() (err error) {
			*namespace, err = os.Open(threadsNetwork)
			return errors.Join(err, raise("lo"))
		}))
	}
	if err == nil {
		err = h.join(ctx)
	}
	if err != nil {
		_ = h.close() // a part of it may never have been opened
		return nil, fmt.Errorf("two hosts: %w", err)
	}
	return h, nil
}

func (h *hosts) join(ctx context.Context) error {
	eachCard := func(line func(card int) string) (script string) {
		for card := range cards {
			script += strings.ReplaceAll(line(card), "CARD", fmt.Sprint("eth", card)) + "\n"
		}
		return script
	}
	err := runIn(ctx, h.server, eachCard(func(int) string {
		return fmt.Sprintf("ip link add CARD type veth peer name CARD netns /proc/%d/fd/%d", os.Getpid(), h.client.Fd())
	}))
	for end, namespace := range map[int]*os.File{serverEnd: h.server, clientEnd: h.client} {
		err = errors.Join(err, runIn(ctx, namespace, eachCard(func(card int) string {
			return "ip address add " + cardAddress(card, end) + "/24 dev CARD; ip link set CARD up; " +
				"tc qdisc add dev CARD root tbf burst 128kb latency 10ms rate 1gbit"
		})))
	}
	for _, namespace := range []*os.File{h.server, h.client} {
		if err == nil { // the kernel can take a second to notice a carrier
			err = runIn(ctx, namespace, eachCard(func(int) string { return "until ip link show CARD | grep -q 'state UP'; do sleep 0.01; done" }))
		}
	}
	return err
}

func runIn(ctx context.Context, namespace *os.File, script string) error {
	p, err := launch(command(ctx, []string{"sh", "-ec", script}), site{network: namespace})
	if err != nil {
		return err
	}
	return p.wait("iproute2")
}

func (h *hosts) close() error { return errors.Join(h.server.Close(), h.client.Close()) }
