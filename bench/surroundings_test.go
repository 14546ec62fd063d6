//go:build linux

package main

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestLineDelaysBothWays(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "network namespaces need root")
	}
	l, err := openLine(paths[longPath])
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	defer func() { check(l.close()) }()
	var listener net.Listener
	check(inNetwork(l.server.namespace, func() (err error) {
		listener, err = net.Listen("tcp", farServer+":0")
		return err
	}))
	defer func() { check(listener.Close()) }()

	var client net.Conn
	start := time.Now()
	check(inNetwork(l.client.namespace, func() (err error) {
		client, err = net.DialTimeout("tcp", listener.Addr().String(), time.Minute)
		return err
	}))
	if handshake := time.Since(start); handshake < roundTrip {
		t.Errorf("TCP's handshake took %v, which is less than a round trip", handshake)
	}
	_, err = io.WriteString(client, "hello")
	check(errors.Join(err, client.Close()))
	server, err := listener.Accept()
	check(err)
	got, err := io.ReadAll(server)
	if check(errors.Join(err, server.Close())); string(got) != "hello" {
		t.Errorf("got %q", got)
	}
}

// A run that went on in quiet must not be reported as a noisy one.
func TestNeighbourThatLeavesIsNoticed(t *testing.T) {
	stop, _ := startNeighbours(t.Context(), "/bin/false", [][]int{nil})
	if err := stop(); err == nil {
		t.Error("it was not noticed")
	}
}
