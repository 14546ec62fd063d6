//go:build linux

package shm

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/internal/epoll"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/iovec"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

const (
	// looksPerSweep is how long a link may be idle before it stops being polled, in looks at any link.
	looksPerSweep = 16 << 10
	// alwaysHot is the number of links that are cheaper to poll than to put to sleep.
	alwaysHot = 2
	// tickPeriod bounds the time in which a domain that never sleeps notices a dead peer.
	tickPeriod = 100 * time.Millisecond
)

// transport polls the rings of its hot links. A cold link has told its peer that it sleeps, and costs
// nothing until the epoll reports it. Poll asks the epoll only when there is reason to.
type transport struct {
	hot   []*conn // with closed ones, until the next sweep or tick
	bell  *atomic.Uint64
	heard uint64      // the bell at the last look
	alert atomic.Bool // this process's own reason to look
	polls uint
	looks int // since the last sweep

	loop   *progress.Loop
	rearm  func()
	logger *slog.Logger
	config config
	events *epoll.Set

	regions
	parts [][]byte // empty, with room for any one copy

	ticker  *time.Timer
	ticking bool
	swollen []*conn // their outgoing rings hold pages that an idle link should not

	bellMu  sync.RWMutex // for handshakes, which run without the domain's lock
	bellFD  int
	bellMem []byte
}

func openTransport(host link.Host) (link.Transport, error) {
	c, err := readConfig()
	if err != nil {
		return nil, err
	}
	t := &transport{loop: host.Loop, rearm: host.Rearm, logger: host.Logger, config: c, parts: make([][]byte, 0, iovec.Most+1)}
	if t.bellFD, t.bellMem, err = shared.Create("gofabric-bell", bellLen); err != nil {
		return nil, err
	}
	t.bell = shared.Word(t.bellMem, 0)
	if t.tableFD, t.table, err = shared.Create("gofabric-table", tableLen); err == nil {
		t.events, err = epoll.New(func() {
			t.alert.Store(true)
			host.Wake()
		})
	}
	if err != nil {
		t.closeBell()
		return nil, errors.Join(err, t.closeRegions())
	}
	t.ticker = time.AfterFunc(time.Hour, t.tick)
	t.ticker.Stop()
	return t, nil
}

func (t *transport) Mode() progress.Mode { return progress.Spinning }

func (t *transport) Poll() (worked bool) {
	shared.Acquired()
	if t.bell.Load() != t.heard || t.alert.Load() {
		t.pollEvents()
	}
	if t.polls++; len(t.hot) > alwaysHot {
		if t.looks += len(t.hot); t.looks > looksPerSweep {
			t.sweep()
		}
	}
	for _, c := range t.hot {
		if c.chores {
			worked = c.poll() || worked
		} else if c.rx.Ready() {
			c.receive()
			worked = true
		}
	}
	return worked
}

// Rouse implements link.Lazy.
func (t *transport) Rouse() { t.alert.Store(true) }

func (t *transport) pollEvents() {
	t.heard = t.bell.Load()
	t.alert.Store(false)
	if t.events.Poll() >= manyEvents {
		t.alert.Store(true)
	}
	t.keepTicking()
}

// manyEvents is a number of events after which the epoll may have more.
const manyEvents = 32

// sweep cools the links that have done nothing since the last one.
func (t *transport) sweep() {
	t.looks = 0
	t.hot = slices.DeleteFunc(t.hot, func(c *conn) bool {
		idle := !c.used
		c.used = false
		return idle && c.cool()
	})
}

func (t *transport) Arm() (idle bool) {
	if t.hot = slices.DeleteFunc(t.hot, (*conn).cool); len(t.hot) > 0 {
		return false
	}
	t.events.Arm()
	return true
}

// keepTicking asks for one more tick. A domain that is not polled and has nothing to free gets none.
func (t *transport) keepTicking() {
	if !t.ticking {
		t.ticking = true
		t.ticker.Reset(tickPeriod)
	}
}

// tick does what no peer rings the bell for.
func (t *transport) tick() {
	t.loop.Lock()
	defer t.loop.Unlock()
	if t.ticking = false; t.loop.Closed() {
		return
	}
	t.alert.Store(true)
	t.hot = slices.DeleteFunc(t.hot, func(c *conn) bool { return c.ended })
	for _, c := range t.hot {
		c.tidy()
	}
	if t.swollen = slices.DeleteFunc(t.swollen, (*conn).shrink); len(t.swollen) > 0 {
		t.keepTicking()
	}
}

func (t *transport) withBell(use func(fd int) error) error {
	t.bellMu.RLock()
	defer t.bellMu.RUnlock()
	if t.bellFD < 0 {
		return fault.Closed("domain")
	}
	return use(t.bellFD)
}

func (t *transport) closeBell() {
	t.bellMu.Lock()
	defer t.bellMu.Unlock()
	closeFD(t.bellFD)
	shared.Unmap(t.bellMem)
	t.bellFD, t.bellMem = -1, nil
}

func (t *transport) Close() error {
	t.ticker.Stop()
	err := t.events.Close()
	t.closeBell()
	t.loop.Lock()
	defer t.loop.Unlock()
	return errors.Join(err, t.closeRegions())
}
