package cuda_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"testing"
	"testing/iotest"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/fabric"
)

func TestEdges(t *testing.T) {
	if delegated(t) {
		return
	}
	m, data := alloc(t, 0, 100), random(100)
	ok(t, errorOf(m.WriteAt(data, 0)))
	ok(t, iotest.TestReader(io.NewSectionReader(m, 0, m.Size()), data))

	got := make([]byte, 10)
	for offset, want := range map[int64][]byte{95: data[95:], 100: nil, 101: nil, math.MaxInt64: nil} {
		if n, err := m.ReadAt(got, offset); !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], want) {
			t.Errorf("at %d, it read %d bytes with error %v", offset, n, err)
		}
	}
	fails(t, errorOf(m.ReadAt(got, -1)), fabric.ErrInvalid)
	chunk := pinned(t, m, 10)
	for _, offset := range []int64{math.MinInt64, -1, 91, math.MaxInt64} {
		fails(t, errorOf(m.WriteAt(got, offset)), fabric.ErrInvalid, "do not fit in 100")
		fails(t, m.StartWriteAt(chunk, offset)(), fabric.ErrInvalid)
		fails(t, m.StartReadAt(chunk, offset)(), fabric.ErrInvalid)
	}
	ok(t, errorOf(m.WriteAt(nil, 100)))
	ok(t, m.StartReadAt(nil, 0)())
	holds(t, m, 0, data)
}

func TestBadArguments(t *testing.T) {
	if delegated(t) {
		return
	}
	fails(t, errorOf(cuda.Open(-1)), fabric.ErrInvalid)
	fails(t, errorOf(cuda.Open(must(cuda.Count()))), fabric.ErrInvalid, "the devices are 0 to")
	d := closing(t, must(cuda.Open(0)))
	fails(t, errorOf(d.Alloc(0)), fabric.ErrInvalid)
	fails(t, errorOf(d.Alloc(-1)), fabric.ErrInvalid)
	fails(t, errorOf(d.Alloc(1<<42)), cuda.ErrNoMemory)

	host := alloc(t, 0, 1).HostAllocator()
	fails(t, errorOf(host.AllocHost(0)), fabric.ErrInvalid)
	chunk := must(host.AllocHost(8))
	for _, other := range [][]byte{nil, make([]byte, 8), chunk[1:]} {
		fails(t, host.FreeHost(other), fabric.ErrInvalid)
	}
	ok(t, host.FreeHost(chunk))
	fails(t, host.FreeHost(chunk), fabric.ErrInvalid)
}

func TestStartedCopiesKeepTheirOrder(t *testing.T) {
	if delegated(t) {
		return
	}
	const size = 1 << 16
	m := alloc(t, 0, size)
	first, second := random(size), random(size)
	for _, host := range [][]byte{pinned(t, m, 4*size), make([]byte, 4*size)} {
		copy(host, first)
		copy(host[size:], second)
		waits := []func() error{
			m.StartWriteAt(host[:size], 0), m.StartReadAt(host[2*size:3*size], 0),
			m.StartWriteAt(host[size:2*size], 0), m.StartReadAt(host[3*size:], 0),
		}
		for _, i := range []int{1, 3, 0, 2, 2} {
			ok(t, waits[i]())
		}
		if !bytes.Equal(host[2*size:], host[:2*size]) {
			t.Error("a read did not see just the write before it")
		}
	}
}

func TestPinnedCopiesRunInTheBackground(t *testing.T) {
	if delegatedToStandIn(t) {
		return
	}
	m, data := alloc(t, 0, 64), random(64)
	ok(t, errorOf(m.WriteAt(data, 0)))
	chunk := pinned(t, m, 128)
	early, late := chunk[:64:64], chunk[64:]
	waitEarly, waitLate := m.StartReadAt(early, 0), m.StartReadAt(late, 0)
	if bytes.Equal(early, data) {
		t.Error("starting a copy waited for it")
	}
	if ok(t, waitEarly()); !bytes.Equal(early, data) || bytes.Equal(late, data) {
		t.Error("a wait was not for its own copy alone")
	}
	ok(t, waitLate())
}

func TestAllocatorIsSharedWithinADevice(t *testing.T) {
	if delegated(t) {
		return
	}
	devices := map[fabric.HostAllocator]int{}
	for device := range must(cuda.Count()) {
		m := alloc(t, device, 64)
		roundTrip(t, m)
		devices[m.HostAllocator()]++
		devices[alloc(t, device, 64).HostAllocator()]++
		devices[closing(t, must(cuda.Wrap(m.DevicePointer(), 1))).HostAllocator()]++
	}
	for _, n := range devices {
		if n != 3 {
			t.Errorf("an allocator serves %d memories, want the 3 of one device", n)
		}
	}
}

func TestClosingInAnyOrder(t *testing.T) {
	if delegated(t) {
		return
	}
	d := must(cuda.Open(0))
	m, data := must(d.Alloc(64)), random(64)
	ok(t, d.Close())
	ok(t, d.Close())
	fails(t, errorOf(d.Alloc(1)), fabric.ErrClosed)
	fails(t, d.Do(nil), fabric.ErrClosed)

	ok(t, errorOf(m.WriteAt(data, 0)))
	host := m.HostAllocator()
	chunk := must(host.AllocHost(64))
	wait := m.StartReadAt(chunk, 0)
	ok(t, m.Close())
	ok(t, m.Close())
	if !bytes.Equal(chunk, data) {
		t.Error("Close did not wait for the copy")
	}
	fails(t, errorOf(m.ReadAt(chunk, 0)), fabric.ErrClosed)
	fails(t, errorOf(m.WriteAt(chunk, 0)), fabric.ErrClosed)
	fails(t, m.StartWriteAt(chunk, 0)(), fabric.ErrClosed)
	ok(t, host.FreeHost(chunk))
	ok(t, wait())
	fails(t, errorOf(host.AllocHost(1)), fabric.ErrClosed)

	roundTrip(t, alloc(t, 0, 64))
}
