package group

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/go-ofi/gofabric/fabric"
)

// order lines up the calls on one handle.
type order struct {
	state atomic.Uint32
	// These are for whoever made the state busy.
	last   *Pending
	caller caller
}

// The states of an order.
const (
	idle = iota
	busy
	expired // the function that was given the handle has returned
)

// Pending is a function that was given to [Group.Start].
type Pending struct {
	done chan struct{}
	err  error
	// runner is the goroutine that the group's pending functions wait for.
	runner *atomic.Pointer[string]
}

// Start runs f in the background, after the functions that were started before it. Its collectives take their place
// in the group's order now, so a collective that is called later waits for them. f must make them on the Group that
// it is given, which is valid until it returns.
//
// If f returns an error it may have left out calls, so that breaks the group. On a broken group f does not run.
// Each pending function holds a goroutine.
func (g *Group) Start(f func(*Group) error) *Pending {
	p := &Pending{done: make(chan struct{})}
	if f == nil {
		p.err = g.refuse("Start needs a function")
	} else {
		p.err = g.enter("Start")
	}
	if p.err == nil && g.order.last.waitsFor(g.order.caller.name) {
		p.err = g.refuse(wrongHandle, "Start")
		g.exit()
	}
	if p.err != nil {
		close(p.done)
		return p
	}
	previous := g.order.last
	if g.order.last = p; previous != nil {
		p.runner = previous.runner
	} else {
		p.runner = new(atomic.Pointer[string])
	}
	g.exit()
	go p.run(previous, &Group{communicator: g.communicator}, f)
	return p
}

func (p *Pending) run(previous *Pending, g *Group, f func(*Group) error) {
	defer close(p.done)
	if previous != nil {
		<-previous.done
	}
	if p.err = g.Err(); p.err != nil {
		return
	}
	g.order.caller.admit()
	p.runner.Store(new(g.order.caller.name))
	defer p.runner.Store(nil)
	p.err = errorf(fabric.ErrAborted, "its goroutine exited") // unless f returns
	defer func() {
		if g.order.state.Swap(expired) == busy {
			p.err = g.refuse("a function under Start returned while its collective was running")
		} else if last := g.order.last; last != nil && p.err == nil {
			p.err = last.Wait()
		}
		if self := g.job.self(); p.err != nil {
			_ = g.job.fail(errorf(fabric.ErrAborted, "%v failed in a function under Start: %w", self, p.err).at(self))
		}
	}()
	p.err = f(g)
}

// Wait returns the function's error, once it has returned. It can be called again, and from any goroutine.
func (p *Pending) Wait() error {
	<-p.done
	return p.err
}

// enter takes the next place in the order. The caller must exit, unless there is an error.
func (g *Group) enter(what any) error {
	switch {
	case g == nil || g.communicator == nil:
		return errNoGroup
	case g.order.state.CompareAndSwap(idle, busy):
		g.order.caller.admit()
		return nil
	case g.order.state.Load() == expired:
		return g.refuse("%v was called on the Group of a function under Start that had returned", what)
	}
	g.overlapped.Store(true)
	return g.refuse("%v overlaps another call on the same group, so ranks may pair them differently; "+
		"use Start, from one goroutine, to run collectives in the background", what)
}

func (g *Group) exit() { g.order.state.CompareAndSwap(busy, idle) }

var errNoGroup = errorf(fabric.ErrInvalid, "this Group came from neither Join nor Split")

// refuse breaks the group for a call that cannot be made. Otherwise this rank's next call would pair with the
// other ranks' present one.
func (g *Group) refuse(format string, args ...any) error {
	if g == nil || g.communicator == nil {
		return errNoGroup
	}
	if f := g.ended.Load(); f != nil {
		return f
	}
	self := g.job.self()
	return g.job.fail(errorf(fabric.ErrInvalid, "%v: %s", self, fmt.Sprintf(format, args...)).at(self))
}

// collective runs one call's steps in its turn. If they fail, they have broken the group.
func (g *Group) collective(ctx context.Context, c call, steps func() error) error {
	if err := g.enter(c.Kind); err != nil {
		return err
	}
	defer g.exit()
	switch {
	case ctx == nil:
		return g.refuse("%v needs a context", c.Kind)
	case c.Root < 0 || c.Root >= g.size:
		return g.refuse("the root of %v is %d, but the ranks are 0 to %d", c.Kind, c.Root, g.size-1)
	}
	if g.order.last != nil {
		if err := g.awaitPending(ctx, c.Kind); err != nil {
			return err
		}
	}
	return g.run(ctx, c, steps)
}

func (c *communicator) run(ctx context.Context, next call, steps func() error) (err error) {
	c.running.Lock()
	defer c.running.Unlock()
	if f := c.ended.Load(); f != nil {
		return f
	}
	c.current, c.digest = next, next.after(c.digest)
	if catchUp := c.log.add(next, c.digest); ctx.Err() != nil { // a call that never has to wait would not notice
		err = c.giveUp(ctx)
	} else if catchUp {
		err = c.barrier(ctx)
	}
	if err == nil {
		err = steps()
	}
	if err == nil && c.overlapped.Load() {
		<-c.done
		return c.ended.Load()
	}
	return err
}

// awaitPending waits for the functions that were started before this call.
func (g *Group) awaitPending(ctx context.Context, k kind) error {
	last := g.order.last
	if last.waitsFor(g.order.caller.name) {
		return g.refuse(wrongHandle, k)
	}
	select {
	case <-last.done:
		g.order.last = nil
		return nil
	case <-g.done:
		return g.Err()
	case <-ctx.Done():
		return g.giveUp(ctx)
	}
}

const wrongHandle = "%v would queue behind its own caller: a function under Start must use the Group that it is given"

// waitsFor reports whether p cannot finish before a goroutine has.
func (p *Pending) waitsFor(goroutine string) bool {
	if p == nil {
		return false
	}
	runner := p.runner.Load()
	return runner != nil && *runner == goroutine
}
