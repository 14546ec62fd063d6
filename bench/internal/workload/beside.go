//go:build linux

package workload

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// background is fabric.Background, which the library of another checkout may lack.
const background = fabric.Discard << 1

const smallMessage = 1 << 10

// beside times whole round trips while long transfers run.
func beside(m *meeting) (r Result, err error) {
	if m.Server {
		return r, m.echo()
	}
	measure := m.besideOwnTransfers
	if m.Pattern == BesideMapped {
		measure = m.besideMappedWrites
	}
	r, err = measure()
	return r, errors.Join(err, m.ep.Send(m.ctx, nil, m.addr))
}

// echo ends at an empty message.
func (m *meeting) echo() error {
	for buf := make([]byte, smallMessage); ; {
		entry, err := m.ep.Recv(m.ctx, buf, av.Any)
		if err != nil || entry.Len == 0 {
			return err
		}
		if err := m.ep.Send(m.ctx, entry.Buf, entry.Source); err != nil {
			return err
		}
	}
}

func talker(p peer) *lane {
	return &lane{channel: &blocking{p}, out: buffer(smallMessage), in: buffer(smallMessage)}
}

func (m *meeting) besideOwnTransfers() (Result, error) {
	op := m.op(fabric.OpRead, 0, m.region.Bytes())
	if m.Pattern == BesideWrites {
		op.Kind, op.Flags = fabric.OpWrite, background
	}
	var transfers errgroup.Group
	var enough atomic.Bool
	var count atomic.Int64
	start := time.Now()
	for range m.Lanes {
		transfers.Go(func() (err error) {
			for ; err == nil && !enough.Load(); count.Add(1) {
				_, err = m.ep.Do(m.ctx, op)
			}
			return err
		})
	}
	time.Sleep(settling) // for the queues to fill
	one := m.Spec
	one.Lanes = 1
	r, err := timed(one, 1, talker(m.peer).run)
	enough.Store(true)
	err = errors.Join(err, transfers.Wait())
	r.Transfer = microseconds(time.Since(start)) / float64(count.Load())
	return r, err
}

// besideMappedWrites weights each round trip by its length, which gives the one that a random moment falls in.
// In a plain mean, the quick ones between two writes would hide one that had waited for a whole write.
func (m *meeting) besideMappedWrites() (r Result, err error) {
	neighbour := m.ep
	if m.Apart {
		if neighbour, err = m.open(m.ctx, m.Spec, m.anyPort()); err != nil {
			return r, err
		}
	}
	ep, err := neighbour.Domain().OpenEndpoint(fabric.EndpointAttr{Source: m.anyPort()})
	if err != nil {
		return r, err
	}
	m.keep(ep)
	second, err := greet(m.ctx, ep, m.Addr)
	if err != nil {
		return r, err
	}
	write := func() error {
		_, err := m.ep.Do(m.ctx, m.op(fabric.OpWrite, 0, m.region.Bytes()))
		return err
	}
	if err := repeat(m.Warmup, write); err != nil {
		return r, err
	}
	var writer errgroup.Group
	var written atomic.Bool
	start := time.Now()
	writer.Go(func() error {
		defer written.Store(true)
		return repeat(m.Iterations, write)
	})
	var sum, squares float64
	for l := talker(second); err == nil && (sum == 0 || !written.Load()); {
		err = l.roundTrip()
		took := microseconds(time.Since(start)) - sum
		sum, squares = sum+took, squares+took*took
	}
	return Result{Usec: squares / sum, Transfer: sum / float64(m.Iterations)}, errors.Join(err, writer.Wait())
}
