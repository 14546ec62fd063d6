package harness

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

const (
	anySize = -1
	// pollsPerCheck is how many empty polls pass between looks at the context.
	pollsPerCheck = 1024
	minQueueSize  = 16384
)

// completions tracks one kind of operation. With a counter, the queue gets only the failures.
type completions struct {
	queue        *cq.Queue
	counter      *cq.Counter
	kind         cq.Flags
	posted, done uint64
}

func (s *session) openCompletions(l *completions) (err error) {
	l.queue, err = s.domain.OpenCQ(cq.Attr{Size: max(minQueueSize, 2*s.window)})
	if err == nil && s.counters {
		l.counter, err = s.domain.OpenCounter()
	}
	return err
}

// await returns when total operations of one kind have completed. The new ones must have this size.
func (s *session) await(l *completions, total uint64, size int) error {
	if l.counter != nil {
		return s.awaitCount(l, total)
	}
	for polls := uint(1); l.done < total; polls++ {
		batch := s.entries[:min(total-l.done, uint64(len(s.entries)))]
		var n int
		var err error
		if s.blocking {
			n, err = l.queue.Wait(s.ctx, batch)
		} else if n, err = l.queue.Poll(batch); n == 0 && err == nil && polls%pollsPerCheck == 0 {
			err = s.ctx.Err()
		}
		if err != nil {
			return err
		}
		for i := range batch[:n] {
			if e := &batch[i]; e.Err != nil || e.Flags&l.kind == 0 || e.Len != size && size != anySize {
				if err := s.skipStray(e, l, size); err != nil {
					return err
				}
				n--
			}
		}
		if l.done += uint64(n); n > 0 && l.done < total { // a window of large messages can take long
			s.watchdog.alive()
		}
	}
	return nil
}

// skipStray replaces a receive that was used up by a datagram from somebody else. Any other entry that is not
// what was due is a failure.
func (s *session) skipStray(e *cq.Entry, l *completions, size int) error {
	arrived := e.Err == nil || errors.Is(e.Err, fabric.ErrTruncated)
	if s.endpoint != fabric.DGRAM || l != &s.rx || !arrived || e.Source == s.sendOp.Peer {
		return unexpected(e, l.kind, size)
	}
	l.posted--
	return s.postRecv()
}

func unexpected(e *cq.Entry, kind cq.Flags, size int) error {
	switch {
	case errors.Is(e.Err, io.EOF):
		return fmt.Errorf("the peer closed the connection: %w", e.Err)
	case e.Err != nil:
		return e.Err
	case e.Flags&kind == 0:
		return badRecord("a completion of kind %v, where %v was due", e.Flags, kind)
	}
	return badRecord("a message of %d bytes, where one of %d was due", e.Len, size)
}

func (s *session) awaitCount(l *completions, total uint64) error {
	if s.blocking && l.done < total {
		l.done = total
		return l.counter.Wait(s.ctx, total)
	}
	for polls := uint(1); l.done < total; polls++ {
		ok, failed := l.counter.Value()
		switch {
		case ok > l.done:
			l.done = min(ok, total)
		case failed > 0:
			return errors.Join(errors.New("an operation failed"), l.failure())
		case polls%pollsPerCheck == 0 && s.ctx.Err() != nil:
			return s.ctx.Err()
		}
	}
	return nil
}

// failure empties the queue up to its first failed operation, and returns that one's error.
func (l *completions) failure() error {
	var entry [1]cq.Entry
	for entry[0].Err == nil {
		if n, _ := l.queue.Poll(entry[:]); n == 0 {
			break
		}
	}
	return entry[0].Err
}
