//go:build unix

package fabnet_test

import (
	"io"
	"net"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabnet"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func roundTrip(t testing.TB, c net.Conn, buf []byte) {
	if _, err := c.Write(buf); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(c, buf); err != nil {
		t.Fatal(err)
	}
}

func TestNoAllocation(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		c, _ := dialProcess(t, "echo")
		for _, size := range []int{64, 100_000} {
			buf := make([]byte, size)
			allocations := testing.AllocsPerRun(200, func() {
				_ = c.SetDeadline(time.Now().Add(time.Minute))
				roundTrip(t, c, buf)
			})
			if allocations > 0 && !testenv.Racing() {
				t.Errorf("a round trip of %d bytes under a deadline allocates %v times", size, allocations)
			}
		}
	})
}

func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func heapInUse() int {
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestThousandIdleConnections(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		count := 1000
		if jobs.Emulated() {
			count = 20
		}
		l, before := listen(t), heapInUse()
		var conns []net.Conn
		var readers sync.WaitGroup
		for range count {
			client, server := pair(t, l)
			conns = append(conns, client, server)
			readers.Go(func() { _, _ = io.Copy(server, server) })
			roundTrip(t, client, make([]byte, 64))
		}
		if open := fabnet.OpenDomains(); open > 8 {
			t.Errorf("%d domains are open", open)
		}
		// io.Copy's own 32 KiB are not the connection's.
		perEnd := (heapInUse() - before - count*32<<10) / len(conns)
		if perEnd > 32<<10 && !jobs.Emulated() {
			t.Errorf("each end of a connection takes %d bytes of heap", perEnd)
		}

		const idle = 400 * time.Millisecond
		debug.FreeOSMemory() // or else the scavenger does it meanwhile
		start := cpuTime(t)
		time.Sleep(idle)
		used := cpuTime(t) - start
		if used > idle/20 && !jobs.Emulated() {
			t.Errorf("%v of idling took %v of CPU", idle, used)
		}
		t.Logf("%d bytes of heap for each end; %v of CPU in %v", perEnd, used, idle)

		for _, c := range conns {
			must(t, c.Close())
		}
		readers.Wait()
		// The goodbyes go on after Close.
		for deadline := time.Now().Add(time.Minute); fabnet.OpenDomains() != 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%d domains are still open", fabnet.OpenDomains())
			}
		}
	})
}

// onEachNetwork runs a benchmark against another process, also over package net's TCP.
func onEachNetwork(b *testing.B, role string, run func(b *testing.B, c net.Conn)) {
	b.Run("net", func(b *testing.B) {
		c, err := net.Dial("tcp", jobs.Start(b, nil, jobs.Self(b), role, "tcp").Line())
		must(b, err)
		run(b, c)
		must(b, c.Close())
	})
	for _, provider := range jobs.Providers() {
		b.Run(provider, func(b *testing.B) {
			b.Setenv("FI_PROVIDER", provider)
			c, _ := dialProcess(b, role)
			run(b, c)
		})
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	onEachNetwork(b, "echo", func(b *testing.B, c net.Conn) {
		for buf := make([]byte, 64); b.Loop(); {
			roundTrip(b, c, buf)
		}
	})
}

func BenchmarkBulk(b *testing.B) {
	onEachNetwork(b, "discard", func(b *testing.B, c net.Conn) {
		buf := pattern(256 << 10)
		b.SetBytes(int64(len(buf)))
		for b.Loop() {
			_, err := c.Write(buf)
			must(b, err)
		}
	})
}
