//go:build unix

package cases

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var systemCases = []stage.Case{
	{
		Name: "system/idle", Promise: 3, Types: everyType, Needs: fabric.CapMsg, Cast: stage.Apart, Run: idle,
		Rule: "An endpoint whose peer is quiet or has left uses no CPU, whether or not somebody waits on it.",
	},
	{
		Name: "system/read-only-source", Types: reliable, Needs: rma, Run: readOnlySource,
		Rule: "Memory that is mapped read-only can be sent, written from, and registered for peers to read.",
	},
	{
		Name: "system/remap", Types: reliable, Needs: rma, Run: remap,
		Rule: "When new memory is mapped at an address that was used before, the new bytes are transferred.",
	},
	{
		Name: "system/signals", Types: everyType, Needs: fabric.CapMsg, Cast: stage.Apart, Run: signals,
		Rule: "A provider leaves signals to Go: a nil dereference is a panic, and signal.Notify sees SIGTERM.",
	},
}

func cpuTime(s *side) time.Duration {
	var usage syscall.Rusage
	s.OK(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// idle can tell sleeping from spinning or busy polling. The exact cost is a matter for a benchmark.
func idle(s *side) {
	const period = 500 * time.Millisecond
	staying, leaving := s.Pair(), s.Pair()
	greet(s, staying)
	greet(s, leaving)
	s.A(func() { s.OK(leaving.Close()) })
	s.B(func() {
		staying.Start(recv(nil), nil)
		time.Sleep(s.Scale(2 * moment))
		before := cpuTime(s)
		time.Sleep(period)
		s.Is(errOf(staying.RxCQ().Wait(s.Within(period), make([]cq.Entry, 1))), context.DeadlineExceeded)
		used := cpuTime(s) - before
		s.True(used < min(s.Scale(period/20), period), "%v of idling took %v of CPU", 2*period, used)
	})
}

func mapMemory(s *side, size int) []byte {
	mem, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	s.OK(err)
	s.Cleanup(func() { _ = syscall.Munmap(mem) })
	return mem
}

// offer is a few steps in which each side sends mem, writes it, and lets the other read it.
func offer(s *side, e *end, mem, want []byte) {
	sink := openRegion(s, registered, len(mem), readWrite)
	source, err := s.Domain.Register(mem, fabric.RegionAttr{RemoteRead: true})
	s.OK(err)
	e.Start(recv(room(len(mem))), nil)
	theirs := stage.Swap(s, []fabric.Remote{source.Remote(), sink.Remote()})
	s.Bytes("what was read", fetch(e, theirs[0], 0, len(mem)), want)
	e.Run(write(theirs[1], 0, mem))
	e.Run(send(mem))
	s.Bytes("what was sent", e.Rx().Buf, want)
	s.Bytes("what was written", sink.Bytes(), want)
	s.OK(source.Close())
}

func readOnlySource(s *side) {
	e, want := s.Pair(), pattern(1, s.Fit(512*kib))
	mem := mapMemory(s, len(want))
	copy(mem, want)
	s.OK(unix.Mprotect(mem, unix.PROT_READ))
	offer(s, e, mem, want)
}

func remap(s *side) {
	e, size := s.Pair(), s.Fit(512*kib)
	mem := mapMemory(s, size)
	for round := range 3 {
		_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&mem[0]), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_FIXED)
		s.OK(err)
		copy(mem, pattern(round, size))
		offer(s, e, mem, pattern(round, size))
	}
}

func signals(s *side) {
	e := s.Pair()
	greet(s, e)
	s.B(func() {
		s.True(dereferencePanics(nil), "a nil dereference did not panic")
		terminated, stop := signal.NotifyContext(s.Ctx, syscall.SIGTERM)
		defer stop()
		s.OK(syscall.Kill(os.Getpid(), syscall.SIGTERM))
		<-terminated.Done()
		s.OK(s.Ctx.Err())
	})
	greet(s, e)
}

//go:noinline
func dereferencePanics(p *int) (panicked bool) {
	defer func() { _, panicked = recover().(runtime.Error) }()
	*p++
	return false
}
