package stage

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// These are before scaling. They bound how long a failure takes to show, and so are generous.
const (
	caseLimit = 90 * time.Second
	// PeerTimeout is that of every endpoint whose case does not set one.
	PeerTimeout = 30 * time.Second
	// unwindLimit is how long a script may take to return once its context has ended.
	unwindLimit = PeerTimeout + 10*time.Second
)

// Side is one of the two players of a case. Its methods report a failure by ending the case, as
// testing.T's Fatal does, and can be called from the goroutines of [Side.Together].
type Side struct {
	// Ctx ends when the case fails on either side, or takes too long.
	Ctx context.Context
	// IsA tells the sides apart.
	IsA bool
	// Restarted is the note that [Side.Restart] gave, on the side B that it started.
	Restarted string

	Config Config
	// Info, Fabric and Domain are open from the start, for the job's type of endpoint.
	Info   fabric.Info
	Fabric *fabric.Fabric
	Domain *fabric.Domain

	cancel context.CancelFunc
	launch Launcher
	role   role
	other  *other // nil while there is no other side

	ends    []*End
	mayLose bool
	stuck   bool

	mu       sync.Mutex
	cleanups []func()
	failures []error
}

func newSide(ctx context.Context, c Config, t fabric.EndpointType) *Side {
	s := &Side{Config: c, Info: fabric.Info{Type: t}}
	s.Ctx, s.cancel = context.WithTimeout(ctx, s.Scale(caseLimit))
	return s
}

// Scale applies the configured time scale.
func (s *Side) Scale(d time.Duration) time.Duration {
	return time.Duration(float64(d) * s.Config.TimeScale)
}

// Has reports whether the provider declares all of caps.
func (s *Side) Has(caps fabric.Caps) bool { return caps&^s.Info.Caps == 0 }

// Fit cuts a size down to the largest that the provider and the configuration allow.
func (s *Side) Fit(size int) int { return min(size, s.Config.MaxSize, s.Info.MaxMsgSize) }

// Within returns a context that ends after d, which is not scaled.
func (s *Side) Within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(s.Ctx, d)
	s.Cleanup(cancel)
	return ctx
}

// Cleanup runs f when the case ends, after the side's fabric has closed.
func (s *Side) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

// MayLose says that transmits may be lost in this case. Otherwise closing at its end must succeed, and
// no entry may be left unread.
func (s *Side) MayLose() { s.mayLose = true }

// Together runs the functions at the same time, and returns when all have.
func (s *Side) Together(fs ...func()) {
	var group sync.WaitGroup
	for _, f := range fs {
		group.Go(func() {
			defer s.recoverPanic()
			f()
		})
	}
	group.Wait()
	if s.err() != nil {
		runtime.Goexit()
	}
}

// Many is Together for f(0) to f(n-1).
func (s *Side) Many(n int, f func(i int)) {
	fs := make([]func(), n)
	for i := range fs {
		fs[i] = func() { f(i) }
	}
	s.Together(fs...)
}

func (s *Side) recoverPanic() {
	if r := recover(); r != nil {
		s.fail(fmt.Sprintf("panic: %v\n%s", r, debug.Stack()))
	}
}

func (s *Side) play(script func()) error {
	defer s.cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer s.leave()
		defer s.recoverPanic()
		s.open()
		script()
		s.Sync()
		s.checkDrained()
		s.Sync()
	}()
	select {
	case <-done:
		return s.err()
	case <-s.Ctx.Done():
	}
	select {
	case <-done:
		return s.err()
	case <-time.After(s.Scale(unwindLimit)):
		s.stuck = true
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		return errors.Join(s.err(), fmt.Errorf("%s is stuck in a call that ignores its context:\n%s", s.name(), &stacks))
	}
}

func (s *Side) open() {
	found, err := fabric.GetInfo(s.Ctx, s.Hints())
	s.OK(err)
	s.Info = found[0]
	s.Fabric, err = fabric.OpenFabric(s.Info)
	s.OK(err)
	s.Domain = s.OpenDomain()
}

// Hints ask for the provider and the type of endpoint under test, on this side's host.
func (s *Side) Hints() fabric.Hints { return s.Config.hints(s.Info.Type) }

// OpenDomain opens one more domain.
func (s *Side) OpenDomain() *fabric.Domain {
	d, err := s.Fabric.OpenDomain(fabric.DomainAttr{})
	s.OK(err)
	return d
}

func (s *Side) leave() {
	defer s.part()
	defer s.recoverPanic()
	if s.Fabric != nil {
		if err := s.Fabric.Close(); err != nil && !s.mayLose && s.err() == nil {
			s.fail("closing at the end of the case: " + err.Error())
		}
	}
	for _, f := range slices.Backward(s.cleanups) {
		f()
	}
}

func (s *Side) name() string {
	if s.IsA {
		return "A"
	}
	return "B"
}

// fail records this side's failure, and ends the case on both.
func (s *Side) fail(text string) {
	late := errors.Is(s.Ctx.Err(), context.DeadlineExceeded)
	if late {
		text += fmt.Sprintf("\n(the case ran out of its %v)", s.Scale(caseLimit))
		for _, e := range s.opened() {
			text += fmt.Sprintf("\n%s: %+v", e.Name(), e.Stats())
		}
	} else if s.err() != nil {
		return // a consequence of the first
	}
	text = s.name() + ": " + text
	// B has the same limit, and will say by itself where it waits.
	if o := s.other; o != nil && (!late || !s.IsA) {
		o.control.send(message{Kind: kindFailed, Text: text})
	}
	s.record(text)
}

func (s *Side) record(text string) {
	const mostFailures = 4
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.failures) < mostFailures {
		s.failures = append(s.failures, errors.New(text))
	}
	s.cancel()
}

func (s *Side) err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.failures...)
}

func (s *Side) opened() []*End {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.ends)
}

// Forget drops the side's references to the endpoints that it has opened.
func (s *Side) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends = nil
}
