package memlink

import (
	"context"
	"fmt"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/progress"
)

// transport implements link.Transport and link.Registrar.
type transport struct {
	host    *Host
	network *Network
	wake    func()
	polling bool // under the domain's lock

	started []*end
	regions map[uint64]*memory
	armed   bool
	timer   *time.Timer
}

func (t *transport) Mode() progress.Mode { return progress.Cooperative }

func (t *transport) Poll() (worked bool) {
	t.network.mu.Lock()
	defer t.network.mu.Unlock()
	t.polling, t.armed = true, false
	for _, e := range t.started {
		sent, received := e.pollOutput(), e.pollInput()
		worked = worked || sent || received
	}
	t.polling = false
	return worked
}

func (t *transport) Arm() (idle bool) {
	t.network.mu.Lock()
	defer t.network.mu.Unlock()
	if at, found := t.due(); found && !at.After(time.Now()) {
		return false
	}
	t.armed = true
	t.schedule()
	return true
}

// due returns when a Poll will next have work.
func (t *transport) due() (first time.Time, found bool) {
	consider := func(at time.Time, pending bool) {
		if pending && (!found || at.Before(first)) {
			first, found = at, true
		}
	}
	for _, e := range t.started {
		consider(e.outputDue())
		consider(e.inputDue())
	}
	return first, found
}

// schedule follows every change. Only an armed transport wakes its loop, so a missing Arm is a hang.
func (t *transport) schedule() {
	if t == nil || !t.armed {
		return
	}
	switch at, found := t.due(); {
	case !found:
	case t.timer == nil:
		t.timer = time.AfterFunc(max(1, time.Until(at)), t.ring)
	default:
		t.timer.Reset(max(1, time.Until(at)))
	}
}

func (t *transport) ring() {
	t.network.mu.Lock()
	armed := t.armed
	t.armed = false
	t.network.mu.Unlock()
	if armed {
		t.wake()
	}
}

func (t *transport) Resolve(_ context.Context, name string) (string, error) {
	rest, err := netaddr.Strip(Provider, name)
	return Provider + "://" + rest, err
}

func (t *transport) Listen(a driver.ListenAttr, offer func(link.Request)) (driver.Listener, error) {
	return t.host.listen(driver.RDM, a.Source, offer)
}

func (t *transport) Close() error {
	t.network.mu.Lock()
	defer t.network.mu.Unlock()
	if t.armed = false; t.timer != nil {
		t.timer.Stop()
	}
	for _, e := range t.host.ends {
		if e.transport == t {
			return fmt.Errorf("memlink: a link was left open (started: %v)", e.sink != nil)
		}
	}
	return nil
}
