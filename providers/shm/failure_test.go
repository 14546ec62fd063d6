//go:build linux

package shm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
)

// mappings returns the resident KiB of each of this process's mappings of a memfd with that name.
func mappings(t *testing.T, name string) (resident []int) {
	t.Helper()
	smaps, err := os.ReadFile("/proc/self/smaps")
	check(t, err)
	for _, entry := range strings.Split(string(smaps), "/memfd:"+name)[1:] {
		_, entry, _ = strings.Cut(entry, "\nRss:")
		kib, err := strconv.Atoi(strings.Fields(entry)[0])
		check(t, err)
		resident = append(resident, kib)
	}
	return resident
}

// wantFailedRecv polls without ever sleeping, and so without the epoll's wake-up.
func wantFailedRecv(t *testing.T, ep *fabric.Endpoint) {
	t.Helper()
	var entries [1]cq.Entry
	for start, n := time.Now(), 0; n == 0; {
		late := time.Since(start) > time.Second
		var err error
		if n, err = ep.RxCQ().Poll(entries[:]); err != nil || n == 0 && late {
			t.Fatalf("a second after the peer's death its receive is pending: %v", err)
		}
	}
	if err := entries[0].Err; !errors.Is(err, fabric.ErrUnreachable) {
		t.Fatalf("the receive ended with %v", err)
	}
}

func rounds(short int) int {
	if testenv.Long() {
		return 30 * short
	}
	return short
}

func TestKillAtAnyMoment(t *testing.T) {
	buf := make([]byte, echoLen)
	for round := range rounds(8) {
		t.Setenv(disableCMASetting.Name, strconv.Itoa(round/4%2))
		c, ep := startChild(t, childSpec{}), open(t, "")
		peer, data := insert(t, ep, c.Name), noise([]int{64, 20 << 10, 256 << 10, echoLen}[round%4])
		check(t, echo(bounded(t), ep, peer, data, buf))
		check(t, writeAndRead(bounded(t), ep, peer, c.Alloced, data, buf))
		check(t, ep.Post(&fabric.Op{Kind: fabric.OpRecvTagged, Peer: peer}))

		// The next send would dial again, for as long as PeerTimeout allows.
		ctx, cancel := context.WithCancel(bounded(t))
		traffic := make(chan error, 1)
		go func() {
			var err error
			for err == nil {
				err = errors.Join(echo(ctx, ep, peer, data, buf), writeAndRead(ctx, ep, peer, c.Alloced, data, buf))
			}
			traffic <- err
		}()
		time.Sleep(rand.N(5 * time.Millisecond))
		c.Kill()
		wantFailedRecv(t, ep)
		cancel()
		if err := <-traffic; strings.Contains(err.Error(), " bytes ") && !errors.Is(err, fabric.ErrUnreachable) {
			t.Fatal(err)
		}
		eventually(t, "no mapping outlives the peer", func() bool { // a new dial may be under way
			return len(mappings(t, "gofabric-rings"))+len(mappings(t, "gofabric-region")) == 0
		})
		_ = ep.Close()
	}
}

// The peer is stopped in the middle of long messages, so it may be about to write to a receive's buffer.
func TestAStoppedPeerNeverTouchesAReturnedBuffer(t *testing.T) {
	data, buf := noise(echoLen), make([]byte, echoLen)
	for round := range rounds(4) {
		c, ep := startChild(t, childSpec{EchoFromHeap: round%2 == 0}), open(t, "")
		peer := insert(t, ep, c.Name)
		check(t, echo(bounded(t), ep, peer, data, buf))
		ctx, ended := bounded(t), make(chan struct{})
		go func() {
			defer close(ended)
			for ok := true; ok; {
				ok = echo(ctx, ep, peer, data, buf) == nil
			}
		}()
		time.Sleep(rand.N(3 * time.Millisecond))
		c.Signal(unix.SIGSTOP)
		expired, cancel := context.WithCancel(ctx)
		cancel()
		_ = ep.Shutdown(expired)
		_ = ep.Close()
		<-ended
		clear(buf)
		c.Signal(unix.SIGCONT)
		other := open(t, "")
		check(t, echo(ctx, other, insert(t, other, c.Name), []byte("awake"), make([]byte, 5)))
		if bytes.Count(buf, []byte{0}) != len(buf) {
			t.Fatal("the peer wrote to the buffer after Close")
		}
	}
}

func TestNothingLandsAfterTheDomainHasClosed(t *testing.T) {
	for range rounds(4) {
		c, ep := startChild(t, childSpec{}), open(t, "")
		region, err := ep.Domain().Alloc(4*maxChunk, fabric.RegionAttr{RemoteWrite: true, Watch: true})
		check(t, err)
		remote, err := json.Marshal(region.Remote())
		check(t, err)
		ctx, mem := bounded(t), region.Bytes()
		check(t, ep.Send(ctx, append([]byte(orderFlood), remote...), insert(t, ep, c.Name)))
		check(t, region.Wait(ctx, func(mem []byte) bool { return mem[len(mem)-1] == 2 })) // the second write is direct
		time.Sleep(rand.N(3 * time.Millisecond))
		c.Signal(unix.SIGSTOP)
		expired, cancel := context.WithCancel(ctx)
		cancel()
		_ = ep.Shutdown(expired)
		_ = ep.Domain().Close()
		atClose := bytes.Clone(mem)
		c.Signal(unix.SIGCONT)
		other := open(t, "")
		check(t, echo(ctx, other, insert(t, other, c.Name), []byte("awake"), make([]byte, 5)))
		if !bytes.Equal(mem, atClose) {
			t.Fatal("the peer wrote to the region after its domain had closed")
		}
		check(t, region.Close())
	}
}

func TestAllocedMemoryNeedsNoWorkAtTheTarget(t *testing.T) {
	c, ep := startChild(t, childSpec{}), open(t, "")
	ctx, peer, buf := bounded(t), insert(t, ep, c.Name), make([]byte, echoLen)
	check(t, writeAndRead(ctx, ep, peer, c.Alloced, noise(1), buf))
	c.Signal(unix.SIGSTOP)
	check(t, writeAndRead(ctx, ep, peer, c.Alloced, noise(echoLen), buf))
	c.Signal(unix.SIGCONT)

	check(t, echo(ctx, ep, peer, []byte(orderCloseRegion), buf))
	eventually(t, "the closed region is unmapped", func() bool { return len(mappings(t, "gofabric-region")) == 0 })
	if err := writeAndRead(ctx, ep, peer, c.Alloced, noise(1), buf); !errors.Is(err, fabric.ErrAccess) {
		t.Errorf("a write to the closed region gave %v", err)
	}
}
