package session

import (
	"time"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/progress"
)

// Group is the sessions of one domain, and its loop's progress.Source. What a sink learns is acted on after the
// transport's Poll, so the engine and a link never call each other back, and the answers to one read share a write.
type Group struct {
	transport link.Transport
	loop      *progress.Loop
	dirty     list.List[Session] // those that need service
	tasks     []func()
	polling   bool   // both are about to be seen to
	flushes   uint64 // a burst is the sends between two of these

	ticker     ticker
	acks, late *Timer[*Session]
}

// NewGroup drives loop with the links of transport.
func NewGroup(loop *progress.Loop, transport link.Transport) *Group {
	g := &Group{transport: transport, loop: loop, ticker: ticker{watched: make(map[*Session]struct{})}}
	g.acks, g.late = NewTimer(g, ackDelay, (*Session).payAck), NewTimer(g, copyDelay, (*Session).copyLate)
	loop.Drive(g, transport.Mode())
	return g
}

// Poll implements progress.Source.
func (g *Group) Poll() (worked bool) {
	g.polling = true
	if worked = g.busy(); worked {
		g.serve()
	}
	worked = g.transport.Poll() || worked
	if g.busy() {
		g.Flush()
		return true
	}
	g.flushes++
	g.polling = false
	return worked
}

// CatchUp acts on what the kernel knows by now. A link's end may lie behind its last bytes, hence several polls.
func (g *Group) CatchUp() {
	for range 8 {
		if lazy, ok := g.transport.(link.Lazy); ok {
			lazy.Rouse()
		}
		if !g.Poll() {
			break
		}
	}
	g.loop.Rearm()
}

// Flush implements progress.Source.
func (g *Group) Flush() {
	g.flushes++
	g.polling = true
	g.serve()
	if g.polling = false; g.busy() {
		g.loop.Defer()
	}
}

func (g *Group) busy() bool { return g.dirty.Len()+len(g.tasks) > 0 }

// serve makes one pass, so that a session with much to send cannot keep input waiting.
func (g *Group) serve() {
	if tasks := g.tasks; len(tasks) > 0 {
		g.tasks = nil
		for _, task := range tasks {
			task()
		}
	}
	for n := g.dirty.Len(); n > 0 && g.dirty.Len() > 0; n-- {
		g.dirty.First().Serve()
	}
}

// Arm implements progress.Source. An end that falls idle acknowledges what it has, so that a peer which then loses
// it knows what had arrived.
func (g *Group) Arm() (idle bool) {
	if g.busy() {
		return false
	}
	g.acks.Start()
	return g.transport.Arm()
}

// Soon runs a task outside any link: at the end of this poll, or else at the next, or by the loop's timer.
func (g *Group) Soon(task func()) {
	if g.tasks = append(g.tasks, task); !g.polling {
		g.loop.Defer()
	}
}

// Rearm says that a link has started, or waits for room.
func (g *Group) Rearm() { g.loop.Rearm() }

// Locked runs work that comes from a goroutine of the engine's own, and sends what it gives rise to. It does
// nothing once the domain has closed.
func (g *Group) Locked(work func()) {
	g.loop.Lock()
	defer g.loop.Unlock()
	if !g.loop.Closed() {
		g.polling = true
		work()
		g.Flush()
	}
}

// After calls work through Locked.
func (g *Group) After(delay time.Duration, work func()) *time.Timer {
	return time.AfterFunc(delay, func() { g.Locked(work) })
}

// Close follows the end of every session.
func (g *Group) Close() {
	if g.ticker.timer != nil {
		g.ticker.timer.Stop()
	}
	g.loop.Close()
}

// Timer does one kind of work for many items, within a delay. It runs only while it has some.
type Timer[T any] struct {
	group        *Group
	delay        time.Duration
	work         func(T)
	items, spare []T
	timer        *time.Timer
	set          bool
}

// NewTimer returns a timer whose work runs under the lock.
func NewTimer[T any](g *Group, delay time.Duration, work func(T)) *Timer[T] {
	return &Timer[T]{group: g, delay: delay, work: work}
}

// Add has work called once for item, whatever becomes of that meanwhile.
func (t *Timer[T]) Add(item T) {
	t.items = append(t.items, item)
	t.Start()
}

// Start sets the timer, if it has items and is not set.
func (t *Timer[T]) Start() {
	switch {
	case t.set || len(t.items) == 0:
		return
	case t.timer == nil:
		t.timer = t.group.After(t.delay, t.fire)
	default:
		t.timer.Reset(t.delay)
	}
	t.set = true
}

func (t *Timer[T]) fire() {
	items := t.items
	t.items, t.set = t.spare[:0], false
	for _, item := range items {
		t.work(item)
	}
	clear(items)
	t.spare = items
}
