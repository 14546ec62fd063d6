package harness

import (
	"cmp"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

const (
	remoteData = 0x0123456789abcdef
	// noRound is a marker that round 0 does not write.
	noRound = 0xff
)

// swapKeys has both ends send their region's key at once.
func (s *session) swapKeys() error {
	record, err := encodeRemote(s.info, s.region.Remote())
	if err == nil && (s.onDevice != nil || s.info.Provider == "auto") && speaksC(s.info) {
		record, err = appendWholeRemote(record, s.region.Remote())
	}
	if err != nil {
		return err
	}
	if err := s.sendControl(record, 0); err != nil {
		return err
	}
	if record, err = s.receiveControl(); err != nil {
		return err
	}
	s.remote, err = decodeRemote(s.info, record)
	return err
}

// access returns the operation for the rounds of one size, at the start of both halves.
func (s *session) access(size int) fabric.Op {
	op := fabric.Op{Kind: fabric.OpWrite, Flags: s.transmitting, Peer: s.sendOp.Peer, Remote: s.remote}
	s.aim(&op, s.txBuf[:size])
	switch {
	case s.operation == opRead:
		op.Kind, op.Offset = fabric.OpRead, uint64(s.txStart)
		s.aim(&op, s.rxBuf[:size])
	case size <= s.injectLimit:
		op.Flags = injected
	case !s.delivery && !s.verify:
		op.Flags |= fabric.Local // which is all that C's completion means by default
	}
	if s.operation == opWriteData {
		op.Flags |= fabric.RemoteData
		op.Data = remoteData & (1<<(8*s.info.RemoteDataSize) - 1)
	}
	return op
}

func (s *session) rmaPingPongStep(size int) (report.Row, error) {
	if s.operation == opRead {
		return s.readStep(size)
	}
	m := s.newMeter(size, 2)
	s.rxBuf[size-1] = noRound // before the sync, or it might wipe out the peer's first write
	if err := s.sync(); err != nil {
		return m.row, err
	}
	err := s.writePingPong(m, size)
	return m.row, err
}

// writePingPong is the timed loop. A plain write raises no event, so its last byte is the round's number.
func (s *session) writePingPong(m *meter, size int) error {
	op, client, last := s.access(size), s.client(), size-1
	plain := s.operation == opWrite
	var marker byte
	arrived := func(mem []byte) bool { return mem[last] == marker }
	for i := range m.rounds {
		if m.due(i) {
			if err := m.mark(i); err != nil {
				return err
			}
		}
		if plain {
			marker = byte(i)
			op.Buf[last] = marker
		}
		var err error
		if client {
			err = s.send(&op)
		}
		switch {
		case err != nil:
		case plain:
			err = s.region.Wait(s.ctx, arrived)
		default:
			err = s.awaitWrite(last, i >= m.warmup)
		}
		if err == nil && !client {
			err = s.send(&op)
		}
		if err != nil {
			return err
		}
	}
	m.stop()
	return nil
}

// awaitWrite waits for a write with data. C fills only the timed ones, and not their last byte.
func (s *session) awaitWrite(filled int, timed bool) error {
	if err := s.await(&s.writes, s.writes.done+1, anySize); err != nil || !s.verify {
		return err
	}
	return s.checkIf(timed, s.rxBuf[:filled], 0)
}

func (o *options) servesReads() bool {
	return o.pattern == rmaPingPong && o.operation == opRead && !o.client()
}

// readStep has the client read, one at a time. The server has no result.
func (s *session) readStep(size int) (report.Row, error) {
	m := s.newMeter(size, 1)
	if err := s.sync(); err != nil {
		return m.row, err
	}
	if !s.client() {
		return report.Row{}, s.serveReads()
	}
	if err := s.read(m, size); err != nil {
		return m.row, err
	}
	return m.row, s.syncInBand()
}

// heartbeat tells a server that is bypassed by direct reads that its client is still at work.
var heartbeat = ack[:1]

func (s *session) read(m *meter, size int) error {
	op := s.access(size)
	for i := range m.rounds {
		if m.due(i) {
			var err error
			if s.watchdog.asking.Load() && !speaksC(s.info) {
				err = s.sendControl(heartbeat, 0)
			}
			if err = cmp.Or(err, m.mark(i)); err != nil {
				return err
			}
		}
		err := s.send(&op)
		if err == nil && s.verify {
			err = s.check(s.rxBuf[:size], 0)
		}
		if err != nil {
			return err
		}
	}
	m.stop()
	return nil
}

// serveReads is the server's half of an in-band sync, which heartbeats may precede.
func (s *session) serveReads() error {
	for {
		message, err := s.receiveControl()
		switch {
		case err != nil:
			return err
		case len(message) == 0:
			return s.sendControl(nil, s.confirmed())
		case len(message) != len(heartbeat):
			return badRecord("a message of %d bytes, where a sync was due", len(message))
		}
		s.watchdog.alive()
	}
}
