package stage

import (
	"encoding/json"
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

// other is the other side, as this one sees it.
type other struct {
	control *control
	values  chan json.RawMessage
	stopped chan struct{}
	gone    chan struct{}
	// dismissed says that this side is done with the other, so that its going is no failure.
	dismissed atomic.Bool
}

func (s *Side) startB(note string) {
	conn, err := s.launch()
	s.OK(err)
	s.follow(newControl(conn))
	r := s.role
	r.Restarted = note
	s.other.control.send(message{Kind: kindStart, Role: &r})
}

func (s *Side) follow(c *control) {
	// Sides keep in step, so neither is more than two values ahead.
	o := &other{control: c, values: make(chan json.RawMessage, 2), stopped: make(chan struct{}, 1), gone: make(chan struct{})}
	s.other = o
	go func() {
		defer close(o.gone)
		for {
			m, err := c.receive()
			switch {
			case err != nil && !o.dismissed.Load():
				s.record("the control connection ended: " + err.Error())
			case m.Text != "":
				s.record(m.Text)
			case m.Kind == kindStop:
				o.stopped <- struct{}{}
			case m.Kind == kindValue:
				select {
				case o.values <- m.Value:
				case <-s.Ctx.Done():
				}
			}
			if err != nil || m.Kind == kindEnded {
				return
			}
		}
	}()
}

// part ends the control connection. A first waits for B to end, and so for its verdict.
func (s *Side) part() {
	o := s.other
	if o == nil {
		return
	}
	s.other = nil
	if s.IsA {
		defer func() { _ = o.control.conn.Close() }()
		select {
		case <-o.gone:
		case <-time.After(s.Scale(unwindLimit - time.Second)):
			s.record("B did not end")
		}
	}
	o.dismissed.Store(true)
}

func (s *Side) nextValue() json.RawMessage {
	select {
	case value := <-s.other.values:
		return value
	case <-s.other.gone:
	case <-s.Ctx.Done():
	}
	if len(s.other.values) > 0 && s.Ctx.Err() == nil {
		return <-s.other.values
	}
	s.Fatalf("the other side did not finish its step")
	return nil
}

// Swap gives the other side a value, through JSON, and returns the one that it gave.
func Swap[T any](s *Side, mine T) (theirs T) {
	value, err := json.Marshal(mine)
	s.OK(err)
	s.other.control.send(message{Kind: kindValue, Value: value})
	s.OK(json.Unmarshal(s.nextValue(), &theirs))
	return theirs
}

// FromB runs f on B, and returns its result on both sides.
func FromB[T any](s *Side, f func() T) (value T) {
	if s.IsA {
		return Swap(s, value)
	}
	value = f()
	Swap(s, value)
	return value
}

// Sync returns when both sides have reached it.
func (s *Side) Sync() {
	if s.other != nil {
		Swap(s, true)
	}
}

// Both is a step in which A runs a while B runs b. The next step starts when both have returned.
func (s *Side) Both(a, b func()) {
	if s.IsA {
		a()
	} else {
		b()
	}
	s.Sync()
}

// A is a step for A alone. B makes no call to the library meanwhile.
func (s *Side) A(f func()) { s.Both(f, func() {}) }

// B is a step for B alone.
func (s *Side) B(f func()) { s.Both(func() {}, f) }

// Kill ends B's process with SIGKILL. The rest of the script is A's alone.
func (s *Side) Kill() {
	s.Sync()
	if !s.IsA {
		<-s.Ctx.Done()
		runtime.Goexit()
	}
	s.other.control.send(message{Kind: kindKill})
	s.awaitEnd()
}

// Exit runs last on B, whose process then exits at once. The rest of the script is A's alone.
func (s *Side) Exit(last func()) {
	s.Sync()
	if !s.IsA {
		last()
		os.Exit(0)
	}
	s.awaitEnd()
}

func (s *Side) awaitEnd() {
	s.part()
	if s.err() != nil {
		runtime.Goexit()
	}
}

// Restart starts a new B after [Side.Kill]. It runs the script from the top, with note in Restarted.
func (s *Side) Restart(note string) { s.startB(note) }

// WhileStopped is a step for A, during which B's process is stopped by SIGSTOP.
func (s *Side) WhileStopped(f func()) {
	s.Sync()
	if s.IsA {
		s.other.control.send(message{Kind: kindStop})
		select {
		case <-s.other.stopped:
		case <-s.Ctx.Done():
		}
		func() {
			defer s.other.control.send(message{Kind: kindResume})
			f()
		}()
	}
	s.Sync()
}
