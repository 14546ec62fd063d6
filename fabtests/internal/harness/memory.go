package harness

import (
	"errors"
	"os"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

const (
	cacheLine = 64
	// windowStart is where fi_rma_bw's slots begin in each half. C receives its acknowledgements before it.
	windowStart = 4
	// pageAligned is a size from which Go aligns an allocation to a page.
	pageAligned = 64 << 10
)

// memoryKind is where the buffers come from, in the words that the user is told.
type memoryKind string

const (
	plainSlice      memoryKind = "ordinary slices"
	registeredSlice memoryKind = "registered slices"
	allocated       memoryKind = "memory from Domain.Alloc"
	onDevice        memoryKind = "CUDA device memory"
)

// memory defaults to what users have, and what the C programs have with malloc.
func (o *options) memory(info fabric.Info) memoryKind {
	switch {
	case o.device != "":
		return onDevice
	case info.Caps&fabric.CapRMA == 0:
		return plainSlice
	case o.alloc:
		return allocated
	case o.register || o.pattern.rma():
		return registeredSlice
	}
	return plainSlice
}

// layout places a session's buffers in one block: what it receives at 0, and what it transmits at txStart.
type layout struct {
	// There are slots receive buffers of slotSize each. The RMA programs receive messages elsewhere.
	slots, slotSize int
	rxLen           int
	txStart, txLen  int
}

func (o *options) layout(info fabric.Info) layout {
	largest := o.sizes.largest()
	l := layout{slots: 1, slotSize: max(largest, maxControl)}
	l.rxLen, l.txLen = l.slotSize, l.slotSize
	switch {
	case o.pattern == bandwidth && o.verify: // so that every message of a window can be checked
		l.slots = min(o.window, o.warmup+o.mostRounds(0)) + 1
		l.rxLen = l.slots * l.slotSize
	case o.pattern == rmaBandwidth:
		l.rxLen = 0
		for _, size := range o.sizes.list {
			l.rxLen = max(l.rxLen, windowStart+size*o.slotsUsed(size))
		}
		l.txLen = l.rxLen
	}
	l.txStart = l.rxLen
	if o.operation == opRead && speaksC(info) {
		// A C reader takes the source to be where its own transmit half is. The gap is never touched.
		if o.sizes.builtIn {
			largest = largestBuiltIn
		}
		l.txStart = min(max(largest, maxControl), info.MaxMsgSize)*o.window + windowStart
	}
	align := cacheLine
	if o.pageAlign {
		align = os.Getpagesize()
	}
	l.txStart = (l.txStart + align - 1) / align * align
	return l
}

// slotsUsed is how much of a window fi_rma_bw fills, which starts again after the warm-up.
func (o *options) slotsUsed(size int) int { return min(o.window, max(o.warmup, o.mostRounds(size))) }

// allocate gives the session its buffers, and touches those it will use, so that they are real pages.
func (s *session) allocate() (err error) {
	s.layout = s.options.layout(s.info)
	size := s.txStart + s.txLen
	if need := float64(size) * float64(s.threads); need > physicalMemory() || size <= 0 {
		return cli.Fail(cli.StatusNoMemory, "the buffers need %s bytes, which is more than this host has; lower -S or -W", report.Size(int64(need)))
	}
	attr := fabric.RegionAttr{
		RemoteRead:  s.operation == opRead,
		RemoteWrite: s.operation == opWrite || s.operation == opWriteData,
		Watch:       s.pattern == rmaPingPong && s.operation == opWrite,
	}
	if s.servesReads() && speaksC(s.info) && s.info.Caps&fabric.CapRMAEvent != 0 {
		if s.served, err = s.domain.OpenCounter(); err != nil {
			return err
		}
		attr.ReadCounter = s.served
	}
	var block []byte
	switch s.memory(s.info) {
	case plainSlice:
		block = make([]byte, max(size, pageAligned))
	case registeredSlice:
		block = make([]byte, max(size, pageAligned))
		s.region, err = s.domain.Register(block, attr)
	case allocated:
		s.region, err = s.domain.Alloc(size, attr)
		block = s.region.Bytes()
	case onDevice:
		block = make([]byte, size)
		err = s.allocateOnDevice(size, attr)
	}
	if err != nil {
		return err
	}
	s.rxBuf, s.txBuf = block[:s.rxLen], block[s.txStart:size]
	clear(s.rxBuf)
	if s.pattern == rmaBandwidth {
		fill(s.txBuf[windowStart:], 0)
	} else {
		fill(s.txBuf, 0)
	}
	if s.inbox = s.rxBuf; s.pattern.rma() {
		s.inbox, s.slotSize = make([]byte, maxControl), maxControl
	}
	return errors.Join(s.upload(s.rxBuf), s.upload(s.txBuf))
}
