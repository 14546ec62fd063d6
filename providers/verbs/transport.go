//go:build verbs && cgo && linux

package verbs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/epoll"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// The ID of a request on a send queue is its number there, from 1. The others are marked.
const (
	receiveID = 1 << 63 // with the index of the buffer
	drainID   = 1 << 62
)

const (
	// pollsPerEventCheck spreads the system call that finds a hang-up while callers are polling.
	pollsPerEventCheck = 256
	// firstCompletions is the size of a domain's first completion queue. Each further one is 4 times
	// larger, since not every device can resize one.
	firstCompletions = 4096
)

// transport is a domain's links, on one device.
type transport struct {
	tuning
	home   home
	domain *rdma.Domain
	loop   *progress.Loop
	logger *slog.Logger
	salt   uint64 // see packet.Sealer

	// Calls that use the device without the loop's lock hold inUse, and end when closing does.
	inUse   sync.RWMutex
	closing context.Context //nolint:containedctx // it stands for the transport's life
	end     context.CancelFunc

	// The rest is under the loop's lock.
	events      *epoll.Set
	queues      []*completions
	sharedQueue *rdma.SharedQueue // or nil
	shared      inbox
	staging     staging
	regions     regions
	sealer      packet.Sealer
	conns       map[uint32]*conn // by the number of the queue pair
	scheduled   []*conn          // those that the next Poll serves
	early       []rdma.Completion
	batch       [32]rdma.Completion
	polls       uint
	trouble     error // why no link can be made now
	removed     bool  // the device has gone for good
}

// completions is a completion queue that can never overflow.
type completions struct {
	*rdma.CompletionQueue
	size  int
	room  int // entries that no link has reserved
	armed bool
}

// newTransport takes over domain.
func newTransport(domain *rdma.Domain, at home, host link.Host) (*transport, error) {
	t := &transport{
		home: at, domain: domain, loop: host.Loop, logger: host.Logger,
		salt: rand.Uint64(), conns: make(map[uint32]*conn), //nolint:gosec // the salt is no secret
	}
	t.closing, t.end = context.WithCancel(context.Background())
	if err := t.open(host.Wake); err != nil {
		_ = t.Close()
		return nil, err
	}
	return t, nil
}

// open makes all that the first link needs, so that a low memlock limit shows at once.
func (t *transport) open(wake func()) (err error) {
	if t.tuning, err = newTuning(t.domain.Device); err != nil {
		return err
	}
	if t.events, err = epoll.New(wake); err != nil {
		return err
	}
	if err := t.events.Add(t.domain.FD(), unix.EPOLLIN, t); err != nil {
		return err
	}
	if err := t.events.Add(t.domain.HealthFD(), unix.EPOLLIN, health{t}); err != nil {
		return err
	}
	if t.sharedDepth > 0 {
		if t.sharedQueue, err = t.domain.NewSharedQueue(t.sharedDepth); err != nil {
			t.logger.Info("verbs gives each connection its own receive buffers", "reason", err)
			t.sharedDepth = 0
		}
		t.shared.queue = t.sharedQueue
	}
	if _, err := t.queueWithRoom(); err != nil {
		return err
	}
	if err := t.stockShared(1); err != nil {
		return err
	}
	return t.staging.grow(t)
}

// enter keeps the transport open until leave.
func (t *transport) enter() error {
	t.inUse.RLock()
	if t.closing.Err() != nil {
		t.inUse.RUnlock()
		return fault.Closed("domain")
	}
	return nil
}

func (t *transport) leave() { t.inUse.RUnlock() }

func (t *transport) queueWithRoom() (*completions, error) {
	size := firstCompletions
	for _, q := range t.queues {
		if q.room >= t.completionsPerLink() {
			return q, nil
		}
		size = 4 * q.size
	}
	size = min(size, t.domain.MaxCompletions)
	made, err := t.domain.NewCompletionQueue(size - 1) // drivers add one and round up to a power of two
	if err != nil {
		return nil, pinFailure("creating a completion queue", 64*size, err)
	}
	q := &completions{CompletionQueue: made, size: size, room: size - 1 - t.sharedDepth}
	t.queues = append(t.queues, q)
	return q, nil
}

// stockShared gives the shared queue, if there is one, the buffers for that many links. Together
// they have credits for more, but a sender that finds none is only delayed.
func (t *transport) stockShared(links int) error {
	wanted := min(links, busyLinks)*t.recvDepth + links*sharedPerLink + repostBatch
	for have := t.shared.alive(); have < wanted && len(t.shared.buffers)+slabBuffers <= t.sharedDepth; have += slabBuffers {
		s, err := newSlab(t.domain, slabBuffers, rdma.LocalWrite)
		if err == nil {
			err = t.shared.add(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transport) Mode() progress.Mode { return progress.Spinning }

func (t *transport) Poll() (worked bool) {
	if t.polls++; t.polls%pollsPerEventCheck == 0 {
		t.events.Poll()
	}
	if len(t.early) > 0 {
		worked = true
		t.dispatch(t.early)
		t.early = t.early[:0]
	}
	for _, q := range t.queues {
		if batch := t.take(q); len(batch) > 0 {
			worked = true
			t.dispatch(batch)
		}
	}
	t.repostShared(repostBatch)
	if t.staging.wake(); len(t.scheduled) == 0 {
		return worked
	}
	for i := 0; i < len(t.scheduled); i++ { // serving one link can schedule it or another
		c := t.scheduled[i]
		t.scheduled[i], c.scheduled = nil, false
		c.serve()
	}
	t.scheduled = t.scheduled[:0]
	return true
}

func (t *transport) take(q *completions) []rdma.Completion {
	batch, err := q.Poll(t.batch[:])
	if err != nil {
		t.failAll(fmt.Errorf("polling a completion queue of %s: %w; see dmesg", t.home.device, err))
	}
	return batch
}

func (t *transport) dispatch(batch []rdma.Completion) {
	var c *conn
	for i := range batch {
		done := &batch[i]
		if c == nil || c.qp.Number != done.QueuePair() {
			c = t.conns[done.QueuePair()]
		}
		if c == nil {
			t.discard(done)
		} else {
			c.complete(done)
		}
	}
}

// discard takes back the shared buffer of a completion whose link has closed.
func (t *transport) discard(done *rdma.Completion) {
	if t.sharedQueue != nil && done.ID()&receiveID != 0 {
		t.shared.complete(done.ID())
	}
}

// collect empties the completion queues for the next Poll, outside which no sink may be called.
func (t *transport) collect() {
	for _, q := range t.queues {
		for full := true; full; {
			batch := t.take(q)
			t.early, full = append(t.early, batch...), len(batch) == len(t.batch)
		}
	}
}

// forget drops what is left of a queue pair that was destroyed, before another gets its number.
func (t *transport) forget(number uint32) {
	delete(t.conns, number)
	t.collect()
	t.early = slices.DeleteFunc(t.early, func(done rdma.Completion) bool {
		if done.QueuePair() != number {
			return false
		}
		t.discard(&done)
		return true
	})
	t.repostShared(1)
	t.loop.Rearm()
}

func (t *transport) repostShared(least int) {
	if len(t.shared.spent) >= least {
		if err := t.shared.repost(); err != nil {
			t.failAll(err)
		}
	}
}

// warnIf logs a failure that the domain survives.
func (t *transport) warnIf(err error, message string) {
	if err != nil {
		t.logger.Warn(message, "reason", err)
	}
}

func (t *transport) failAll(cause error) {
	for _, c := range t.conns {
		c.fail(cause)
	}
}

// Ready handles the completion channel.
func (t *transport) Ready(events uint32) {
	if events&gone != 0 {
		t.loseDevice()
		return
	}
	t.domain.TakeEvents()
	for _, q := range t.queues {
		q.armed = false
	}
}

func (t *transport) Arm() (idle bool) {
	// The event of the last wake-up is read only now, off the path of the message that caused it.
	t.events.Poll()
	for _, q := range t.queues {
		if q.armed || t.removed {
			continue
		}
		if err := q.Arm(); err != nil {
			t.failAll(fmt.Errorf("arming a completion queue of %s: %w; see dmesg", t.home.device, err))
		}
		q.armed = true
	}
	t.staging.wake()
	if t.collect(); len(t.early)+len(t.scheduled) > 0 {
		return false
	}
	t.events.Arm()
	return true
}

func (t *transport) Resolve(ctx context.Context, name string) (string, error) {
	peer, err := netaddr.Peer(ctx, scheme, name)
	if err != nil {
		return "", err
	}
	return netaddr.Format(scheme, t.home.substitute(peer)), nil
}

func (t *transport) Close() (err error) {
	t.end()
	t.inUse.Lock()
	defer t.inUse.Unlock()
	t.loop.Lock()
	for _, c := range t.conns { // dials that had just succeeded
		c.release()
	}
	err = t.regions.close()
	t.loop.Unlock()
	if t.events != nil {
		err = errors.Join(err, t.events.Close())
	}
	if t.sharedQueue != nil {
		err = errors.Join(err, t.sharedQueue.Close())
	}
	for _, q := range t.queues {
		err = errors.Join(err, q.Close())
	}
	if err = errors.Join(err, closeSlabs(t.shared.slabs), closeSlabs(t.staging.slabs), t.domain.Close()); err != nil {
		return fmt.Errorf("releasing RDMA device %s: %w", t.home.device, err)
	}
	return nil
}
