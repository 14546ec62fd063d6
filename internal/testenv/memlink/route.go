package memlink

import (
	"errors"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
)

// Paths implements link.Router.
func (t *transport) Paths(own driver.Listener) []string {
	if f := t.network.faults; f.Moves == 0 || !f.Resume {
		return nil
	}
	return []string{own.Name() + "/path"}
}

// Route implements link.Router.
func (t *transport) Route(s link.Session, own driver.Listener, theirs []string) link.Route {
	t.network.mu.Lock()
	defer t.network.mu.Unlock()
	return &route{session: s, path: theirs[0], left: t.network.faults.Moves, dice: t.network.dice(own.Name(), theirs[0])}
}

// route moves its session again and again.
type route struct {
	session link.Session
	path    string
	left    int
	dice    dice
	timer   *time.Timer
}

func (r *route) Watch() {
	if r.timer == nil && r.session.Dialled() {
		r.moveSoon()
	}
}

func (r *route) moveSoon() {
	r.timer = r.session.After(r.dice.delay()*time.Duration(r.dice.IntN(20)), func() {
		if r.left--; r.left < 0 {
			return
		}
		r.session.Join(r.path, 0, func(l link.Link, err error) link.Sink {
			if r.moveSoon(); err != nil {
				return nil
			}
			return r.move(l)
		})
	})
}

func (r *route) move(l link.Link) link.Sink {
	e := l.(*end)
	unlock := e.lock()
	e.final = e.host.network.faults.Settles
	unlock()
	return r.session.Move(l)
}

func (r *route) Joined(l link.Link, _ string, _ uint64) (link.Sink, error) {
	if sink := r.move(l); sink != nil {
		return sink, nil
	}
	return nil, errors.New("it cannot move now")
}

func (*route) Others() []string                    { return nil }
func (*route) Paths(current link.Path) []link.Path { return []link.Path{current} }

func (r *route) Close() {
	if r.left = 0; r.timer != nil {
		r.timer.Stop()
	}
}
