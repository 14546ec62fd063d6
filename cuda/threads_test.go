package cuda_test

import (
	"bytes"
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/gpu"
)

func currentContext(t *testing.T) (context uint64) {
	t.Helper()
	if err := gpu.Call("cuCtxGetCurrent", &context); err != nil {
		t.Error(err)
	}
	return context
}

// onOtherThread runs f on a thread that ends with it, and that must be left with no context.
func onOtherThread(t *testing.T, f func() error) {
	var wg sync.WaitGroup
	wg.Go(func() {
		runtime.LockOSThread()
		if err := f(); err != nil || currentContext(t) != 0 {
			t.Errorf("the error is %v, and the thread's context %#x", err, currentContext(t))
		}
	})
	wg.Wait()
}

func TestGoroutinesThatChangeThreads(t *testing.T) {
	if delegated(t) {
		return
	}
	const workers, rounds, size = 12, 10, 4096
	devices := min(must(cuda.Count()), 2)
	shared := alloc(t, 0, workers*size) // the other device's context comes and goes
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for round := range rounds {
				d := must(cuda.Open((worker + round) % devices))
				own := must(d.Alloc(size))
				for m, offset := range map[*cuda.Memory]int64{own: 0, shared: int64(worker * size)} {
					chunk, data := must(m.HostAllocator().AllocHost(size)), random(size)
					var wait func() error
					onOtherThread(t, func() error { return errorOf(m.WriteAt(data, offset)) })
					onOtherThread(t, func() error { wait = m.StartReadAt(chunk, offset); return nil })
					if onOtherThread(t, wait); !bytes.Equal(chunk, data) {
						t.Error("it read other bytes than it wrote")
					}
					onOtherThread(t, func() error { return m.HostAllocator().FreeHost(chunk) })
				}
				onOtherThread(t, func() error { return errors.Join(d.Close(), own.Close()) })
			}
		})
	}
	wg.Wait()
}

func TestCloseDuringCopies(t *testing.T) {
	if delegated(t) {
		return
	}
	m := alloc(t, 0, 4096)
	var started, ended sync.WaitGroup
	for range 8 {
		chunk := pinned(t, m, 4096)
		started.Add(1)
		ended.Go(func() {
			err := m.StartWriteAt(chunk, 0)()
			for started.Done(); err == nil; runtime.Gosched() {
				err = errors.Join(m.StartReadAt(chunk, 0)(), errorOf(m.WriteAt(chunk, 0)))
			}
			if !errors.Is(err, fabric.ErrClosed) {
				t.Error(err)
			}
		})
	}
	started.Wait()
	ok(t, m.Close())
	ended.Wait()
}

func TestDo(t *testing.T) {
	if delegated(t) {
		return
	}
	d := closing(t, must(cuda.Open(0)))
	outer := ownContext(t)
	own := errors.New("the function's own")
	fails(t, d.Do(func() error {
		inner := currentContext(t)
		roundTrip(t, alloc(t, must(cuda.Count())-1, 64))
		if inner == 0 || inner == outer || currentContext(t) != inner {
			t.Errorf("the context was %#x, %#x and then %#x", outer, inner, currentContext(t))
		}
		return own
	}), own)
	func() {
		defer func() { _ = recover() }()
		_ = d.Do(func() error { panic(own) })
	}()
	if got := currentContext(t); got != outer {
		t.Errorf("the context is %#x, want %#x again", got, outer)
	}
}
