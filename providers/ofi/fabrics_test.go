//go:build ofi && linux && cgo

package ofi_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

func fabricPair(t *testing.T, h fabric.Hints) (a, b *end) {
	a, b = open(t, h, fabric.EndpointAttr{}), open(t, h, fabric.EndpointAttr{})
	a.aimAt(b.Name())
	b.aimAt(a.Name())
	return a, b
}

func (e *end) region(size int, a fabric.RegionAttr) *fabric.Region {
	e.t.Helper()
	a.RemoteRead, a.RemoteWrite = true, true
	r, err := e.Domain().Register(make([]byte, size), a)
	must(e.t, err)
	return r
}

func TestFabricTakesAHostAsSource(t *testing.T) {
	onFabrics(t, func(t *testing.T, provider string) {
		a, b := fabricPair(t, fabric.Hints{Provider: provider, Source: "localhost"})
		tell(a, b, "to a receive from any sender, which has sent nothing")
	})
}

func TestFabricKeepsEveryBitOfData(t *testing.T) {
	onFabrics(t, func(t *testing.T, provider string) {
		a, b := fabricPair(t, fabric.Hints{Provider: provider})
		op := fabric.Op{Kind: fabric.OpSendTagged, Tag: 7}
		if declared := a.Info().Caps&fabric.CapRemoteData != 0; declared {
			op.Flags, op.Data = fabric.RemoteData, 0xF2345678
		} else if provider != "ofi:cxi" {
			t.Error("it lacks remote data")
		}
		a.post(op)
		if got := b.do(fabric.Op{Kind: fabric.OpRecvTagged, Ignore: math.MaxUint64}); got.Data != op.Data || got.Tag != op.Tag {
			t.Errorf("got the tag %#x and the data %#x", got.Tag, got.Data)
		}
	})
}

func TestFabricKeepsOverlappingWritesInOrder(t *testing.T) {
	onFabrics(t, func(t *testing.T, provider string) {
		const writes, size = 8, 20 << 10
		a, b := fabricPair(t, fabric.Hints{Provider: provider})
		target, want := b.region(size+writes, fabric.RegionAttr{}), make([]byte, size+writes)
		for i := range writes {
			src := bytes.Repeat([]byte{byte(i + 1)}, size)
			copy(want[i:], src)
			a.post(fabric.Op{Kind: fabric.OpWrite, Buf: src, Remote: target.Remote(), Offset: uint64(i)})
		}
		if tell(a, b, "done"); !bytes.Equal(target.Bytes(), want) {
			t.Error("a write has passed an earlier one")
		}
	})
}

func TestFabricWritesTheLastByteLast(t *testing.T) {
	onFabrics(t, func(t *testing.T, provider string) {
		a, b := fabricPair(t, fabric.Hints{Provider: provider})
		for _, cut := range []int{0, 100, 50_000 - 1} { // in one write, and with a flag that follows
			target, src := b.region(50_000, fabric.RegionAttr{Watch: true}), bytes.Repeat([]byte{1}, 50_000)
			a.post(fabric.Op{Kind: fabric.OpWrite, Buf: src[:cut], Remote: target.Remote()})
			a.post(fabric.Op{Kind: fabric.OpWrite, Buf: src[cut:], Remote: target.Remote(), Offset: uint64(cut)})
			var missing int
			must(t, target.Wait(patient(t), func(mem []byte) bool {
				last := mem[len(mem)-1]
				missing = bytes.Count(mem, []byte{0})
				return last != 0
			}))
			if missing != 0 {
				t.Errorf("the last byte came before %d others", missing)
			}
			a.succeeded(a.TxCQ())
			a.succeeded(a.TxCQ())
		}
	})
}

func TestFabricDoubleRefusesTheLastByte(t *testing.T) {
	onFabrics(t, func(t *testing.T, provider string) {
		const refused = 0xEA // see testdata/double.c
		h := fabric.Hints{Provider: provider}
		a, b := open(t, h, fabric.EndpointAttr{PeerTimeout: 3 * time.Second}), open(t, h, fabric.EndpointAttr{})
		a.aimAt(b.Name())
		b.aimAt(a.Name())
		tell(b, a, "so that no dial races with the short timeout")
		target := b.region(3, fabric.RegionAttr{Watch: true})
		a.post(fabric.Op{Kind: fabric.OpWrite, Buf: []byte{1, 1, refused}, Remote: target.Remote()})
		a.post(fabric.Op{Kind: fabric.OpSend, Buf: []byte("behind it")})
		for range 2 {
			if entry := a.next(a.TxCQ()); !errors.Is(entry.Err, fabric.ErrUnreachable) {
				t.Errorf("the %v gave %v", entry.Flags, entry.Err)
			}
		}
		if tell(a, b, "afterwards"); !bytes.Equal(target.Bytes(), []byte{1, 1, 0}) {
			t.Errorf("the region has %v", target.Bytes())
		}
	})
}

// A job's group opens a second endpoint in its program's domain.
func TestFabricRegionsOutliveAnotherEndpoint(t *testing.T) {
	onFabrics(t, func(t *testing.T, provider string) {
		a, b := fabricPair(t, fabric.Hints{Provider: provider})
		second, err := b.Domain().OpenEndpoint(fabric.EndpointAttr{})
		must(t, err)
		target := b.region(1, fabric.RegionAttr{})
		must(t, second.Close())
		if a.do(fabric.Op{Kind: fabric.OpWrite, Buf: []byte{1}, Remote: target.Remote()}); target.Bytes()[0] != 1 {
			t.Error("the write is lost")
		}
	})
}

func TestFabricAbortOfASmallCallDisturbsNothing(t *testing.T) {
	onFabrics(t, func(t *testing.T, provider string) {
		a, b := fabricPair(t, fabric.Hints{Provider: provider})
		target, other := b.region(8, fabric.RegionAttr{Watch: true}), a.region(1, fabric.RegionAttr{})
		tell(a, b, "hello")
		b.do(fabric.Op{Kind: fabric.OpSend, Buf: []byte("unexpected")})
		copy(target.Bytes(), "too late")
		got := make([]byte, 8)
		must(t, target.Wait(patient(t), func([]byte) bool { // b serves nothing while this runs
			_, err := a.Do(within(t, 10*time.Millisecond), a.aimed(fabric.Op{Kind: fabric.OpRead, Buf: got, Remote: target.Remote()}))
			if !errors.Is(err, fabric.ErrAborted) || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the read gave %v", err)
			}
			return true
		}))
		if entry := a.do(fabric.Op{Kind: fabric.OpRecv, Buf: make([]byte, 100)}); string(entry.Buf) != "unexpected" {
			t.Errorf("got %q", entry.Buf)
		}
		b.do(fabric.Op{Kind: fabric.OpWrite, Buf: []byte{1}, Remote: other.Remote()})
		if a.do(fabric.Op{Kind: fabric.OpSend, Flags: fabric.Fence}); got[0] != 0 {
			t.Error("the read has filled its buffer after it returned")
		}
	})
}
