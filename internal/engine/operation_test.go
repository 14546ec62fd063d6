package engine_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

const (
	largest    = 70_000
	injectSize = 8192
	anyTag     = 3 // in a receive
	guardLen   = 8
	poisoned   = 0xDB
)

// operation is what the model knows of one. Its id decides its bytes, and travels as remote data. A plain message
// has none, and is known by its length.
type operation struct {
	step
	id       int
	at, peer *node  // peer is nil for a receive from any
	name     string // that the peer goes by
	op       fabric.Op
	memory   []byte // the buffer, and a guard
	stop     context.CancelFunc

	started, accepted int // by world.clock; accepted is 0 until that is known
	refused           bool
	done              bool
	err               error
	withdrawn         bool      // Cancel or its context was used
	askedAt           time.Time // when that was, if it must end
	canceled          bool      // Cancel returned true
	forged            bool      // an access with a wrong key

	taker   *operation   // of a message
	noticed bool         // a write's remote data has been seen
	sees    *operation   // the write that a read is of
	passed  []*operation // writes that were not applied when this was seen
	claimed *operation   // the message that a peek has set aside, or that this is to receive
	redeems bool
	starved bool // a receive that had got nothing when the steps were over
	early   bool // it had completed by then
}

func (o *operation) String() string {
	return fmt.Sprintf("#%d (%s: %s %d bytes, peer %q, tag %d, flags %v, blocking %v)", o.id, o.at.label, o.Action, o.Size, o.name, o.Tag, o.op.Flags, o.Blocking)
}

var noise = func() []byte {
	b := make([]byte, 2*largest)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	for i := range b {
		b[i] |= 1 // so that a write is never mistaken for an untouched slot
	}
	return b
}()

// pattern returns the bytes of an operation, which must not be changed.
func pattern(id, size int) []byte { return noise[id*13%largest:][:size] }

var poisons, zeros = bytes.Repeat([]byte{poisoned}, regionSize), make([]byte, regionSize)

func poison(b []byte)          { copy(b, poisons) }
func isPoisoned(b []byte) bool { return bytes.Equal(b, poisons[:len(b)]) }

func nameOf(n *node, alias bool) string {
	if alias {
		return n.name + "/alias"
	}
	return n.name
}

// newOperation returns nil if the step cannot be taken.
func (w *world) newOperation(s step, n, peer *node) *operation {
	if s.Action == peek && s.Variant >= 4 {
		if claims := w.unredeemedClaims(n); len(claims) > 0 {
			return w.redeem(claims[0], s)
		}
	}
	receives := s.Action == receive || s.Action == peek
	if receives && (w.MSG || s.Flags == 0) {
		peer = nil
	}
	o := &operation{step: s, at: n, peer: peer}
	if peer != nil {
		o.name = nameOf(peer, s.Alias && !w.MSG)
		if s.Variant%3 == 1 && !receives && !w.MSG {
			w.locked(func() { o.op.Peer = n.sources[peer.name] })
		}
		if o.op.Peer != av.Any {
			o.name += "/source"
		} else {
			o.op.Peer = w.addr(n, o.name)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	o.id = len(w.ops) + 1
	o.op.Token, o.op.Data = o, uint64(o.id)
	if receives {
		o.shapeReceive()
	} else if !w.shapeTransmit(o) {
		return nil
	}
	w.ops = append(w.ops, o)
	return o
}

// lend gives o its buffer.
func (o *operation) lend(content []byte) {
	o.memory = make([]byte, o.Size+guardLen)
	poison(o.memory)
	buf := o.memory[:o.Size]
	if copy(buf, content); o.Vec {
		o.op.Vec = [][]byte{buf[:o.Size/3], nil, buf[o.Size/3:]}
	} else {
		o.op.Buf = buf
	}
}

func (o *operation) shapeReceive() {
	op := &o.op
	if op.Kind = fabric.OpRecv; o.Tag != 0 {
		op.Kind, op.Tag = fabric.OpRecvTagged, uint64(o.Tag)
	}
	if o.Tag == anyTag {
		op.Ignore = anyTag
	}
	switch {
	case o.Action == peek:
		o.Size, op.Flags = 0, []fabric.Flags{fabric.Peek, fabric.Peek | fabric.Claim, fabric.Peek | fabric.Discard}[o.Variant%3]
	case o.Variant == 2 && o.Size > 0:
		op.MaxAlloc = o.Size
		return
	case o.Variant == 3 && o.Size > 0:
		op.Flags, op.MinFree, o.Vec, o.Blocking = fabric.MultiRecv, 8, false, false
	}
	o.lend(nil)
}

func (w *world) shapeTransmit(o *operation) bool {
	op, target := &o.op, o.peer
	op.Flags, op.Remote = o.Flags, target.remote
	if o.Size > injectSize || o.Action == read {
		op.Flags &^= fabric.Inject
	}
	if o.Action == send || o.Action == add {
		op.Flags &^= fabric.Background
	}
	if o.Action == read || o.Action == add {
		op.Flags &^= fabric.NoCompletion
	}
	if o.forged = o.Action != send && o.Variant == 7; o.forged {
		op.Remote = fabric.Remote{Key: target.remote.Key + 1}
	}
	var content []byte
	switch o.Action {
	case send:
		if o.Variant%2 == 1 || !w.makePlain(o) {
			op.Flags |= fabric.RemoteData
		}
		if op.Kind, content = fabric.OpSend, pattern(o.id, o.Size); o.Tag != 0 {
			op.Kind, op.Tag = fabric.OpSendTagged, uint64(o.Tag)
		}
	case write:
		if target.nextSlot+o.Size > regionSize {
			return false
		}
		op.Kind, op.Offset, content = fabric.OpWrite, uint64(target.nextSlot), pattern(o.id, o.Size)
		if target.nextSlot += o.Size; o.Variant%2 == 1 {
			op.Flags |= fabric.RemoteData
		}
	case read:
		op.Kind, op.Offset = fabric.OpRead, counterSize
		for _, earlier := range w.ops {
			if o.Variant%2 == 0 && earlier.Action == write && earlier.peer == target && earlier.orders(o) {
				o.sees, o.Size, op.Offset = earlier, earlier.Size, earlier.op.Offset
			}
		}
	default:
		op.Kind, op.Atomic, op.Datatype = fabric.OpFetchAtomic, fabric.AtomicSum, fabric.Uint64
		o.Size, o.Vec = counterSize, false
		o.lend(nil)
		op.Result, op.Buf = op.Buf, binary.NativeEndian.AppendUint64(nil, 1)
		if o.Variant%2 == 1 {
			op.Kind, op.Result = fabric.OpAtomic, nil
		}
		return true
	}
	if op.Flags&injected == injected && o.Variant >= 2 {
		op.Token = nil // as TryInject has
	}
	o.lend(content)
	return true
}

// makePlain gives a small message the nearest length that no other plain one has, if there is one.
func (w *world) makePlain(o *operation) bool {
	for distance := 0; distance < injectSize && o.Size <= injectSize; distance++ {
		for _, size := range []int{o.Size - distance, o.Size + distance} {
			if size >= 0 && size <= injectSize && w.plain[size] == nil {
				o.Size, w.plain[size] = size, o
				return true
			}
		}
	}
	return false
}

func (w *world) unredeemedClaims(n *node) (claims []*operation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, o := range w.ops {
		if o.at == n && o.claimed != nil && !o.redeems {
			claims = append(claims, o)
		}
	}
	return claims
}

// redeem returns a blocking receive of the message that claim has set aside.
func (w *world) redeem(claim *operation, s step) *operation {
	o := w.newOperation(step{Action: receive, Tag: claim.Tag, Size: s.Size, Vec: s.Vec, Time: s.Time, Blocking: true}, claim.at, nil)
	w.locked(func() {
		o.op.Flags, o.op.Token, o.redeems = fabric.Claim, claim, true
		o.claimed, claim.claimed = claim.claimed, nil
	})
	return o
}

func (w *world) tick() int {
	w.clock++
	return w.clock
}

func (w *world) post(o *operation) {
	if o == nil {
		return
	}
	n := o.at
	before := n.ep.Stats()
	hasRoom := n.TxDepth == 0 || before.TxPending < n.TxDepth
	if o.Action == receive || o.Action == peek {
		hasRoom = n.RxDepth == 0 || before.RxPosted < n.RxDepth
	}
	if o.Blocking {
		w.calls.Go(func() { _ = w.do(o) })
		synctest.Wait()
		w.locked(func() {
			if hasRoom && o.accepted == 0 {
				o.accepted = w.tick()
			}
		})
		return
	}
	w.locked(func() { w.begin(o) })
	err := n.ep.Post(&o.op)
	w.locked(func() {
		if err == nil {
			o.accepted = w.tick()
			if o.op.Flags&fabric.Inject != 0 && o.Action != add {
				poison(o.memory)
			}
			return
		}
		o.refused = true
		w.complete(o, err)
		if errors.Is(err, fabric.ErrAgain) && hasRoom && n.CQSize == 0 {
			w.failf("%v got ErrAgain, and no queue is full", o)
		}
	})
	if n.CQSize != 0 {
		synctest.Wait() // or the scheduler would decide whether the next post finds room
	}
}

func (w *world) begin(o *operation) {
	o.started = w.tick()
	w.logf("%v", o)
}

func (w *world) do(o *operation) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if o.Time > 0 {
		var stopTimer context.CancelFunc
		ctx, stopTimer = context.WithTimeout(ctx, o.Time+time.Duration(o.id))
		defer stopTimer()
	}
	w.locked(func() {
		o.stop = stop
		w.begin(o)
	})
	entry, err := o.at.ep.Do(ctx, &o.op)
	w.locked(func() {
		if o.withdrawn = ctx.Err() != nil; errors.Is(ctx.Err(), context.DeadlineExceeded) {
			o.askedAt, _ = ctx.Deadline()
		}
		if o.accepted == 0 {
			o.accepted = w.tick()
		}
		if cut := errors.Is(err, fabric.ErrCanceled) || errors.Is(err, fabric.ErrAborted); cut && o.withdrawn && !errors.Is(err, ctx.Err()) && !w.disturbed {
			w.failf("%v: %q does not match its context's error", o, err)
		}
		if o.op.Flags&injected == injected && err == nil {
			poison(o.memory) // Do has only waited for room
			return
		}
		if o.redeems && errors.Is(err, fabric.ErrCanceled) { // the message is still set aside
			o.op.Token.(*operation).claimed = o.claimed
		}
		w.onEntry(o, entry)
	})
	return err
}

// cancel withdraws one of n's newest operations that have not completed.
func (w *world) cancel(n *node, skip int) {
	var pending []*operation
	w.locked(func() {
		for _, o := range slices.Backward(w.ops) {
			if o.at == n && !o.done && o.op.Token != nil {
				pending = append(pending, o)
			}
		}
	})
	if len(pending) > 0 {
		w.withdraw(pending[skip%len(pending)])
	}
}

func (w *world) withdraw(o *operation) {
	w.locked(func() {
		o.withdrawn = true
		if w.logf("#%d is withdrawn", o.id); o.Blocking && o.op.Flags&injected != injected {
			o.askedAt = time.Now()
		}
	})
	if o.Blocking {
		o.stop()
	} else if o.at.ep.Cancel(o) {
		w.locked(func() {
			if o.canceled = true; !o.at.Lazy {
				o.askedAt = time.Now()
			}
		})
	}
	synctest.Wait()
}

func (w *world) withdrawReceives(n *node) {
	for _, o := range slices.Backward(w.ops) {
		if o.at == n && o.Action == receive && !o.done {
			o.starved = true
			w.withdraw(o)
		}
	}
}

func isAlias(name string) bool { return strings.HasSuffix(name, "/alias") }
