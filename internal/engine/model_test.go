package engine_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// This file is the model: what the promises allow a run to do.

// fetch is a value that a fetching atomic saw at a node.
type fetch struct {
	at    *node
	value uint64
}

func (w *world) onEntries(n *node, entries []cq.Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range entries {
		if e.Err != nil {
			n.toldAt = append(n.toldAt, w.tick())
		}
		switch o, _ := e.Token.(*operation); {
		case o != nil:
			w.onEntry(o, e)
		case e.Flags&cq.RemoteWrite != 0:
			w.onNotice(n, e)
		case e.Err == nil:
			w.failf("%s has an entry that belongs to nothing: %+v", n.label, e)
		default:
			w.logf("%s: %v", n.label, e.Err)
		}
	}
}

func (w *world) onEntry(o *operation, e cq.Entry) {
	if o.done {
		w.failf("%v completed twice", o)
		return
	}
	switch arrived := e.Err == nil || errors.Is(e.Err, fabric.ErrTruncated); {
	case e.Flags&cq.Recv != 0 && arrived:
		w.onMessage(o, e)
	case o.op.Flags&fabric.NoCompletion != 0 && e.Err == nil && !o.Blocking:
		w.failf("%v wrote an entry for its success", o)
	case e.Err == nil:
		w.onSuccess(o)
	}
	if o.op.Flags&fabric.MultiRecv == 0 || e.Flags&cq.Released != 0 {
		w.complete(o, e.Err)
	}
}

// complete takes o's buffer back, and spoils it so that a later use shows.
func (w *world) complete(o *operation, err error) {
	w.logf("#%d is done: %v", o.id, err)
	if o.done, o.err = true, err; !o.askedAt.IsZero() {
		w.checkPrompt(o, o.askedAt)
	}
	if o.memory != nil && !isPoisoned(o.memory[o.Size:]) {
		w.failf("%v was written beyond its end", o)
	}
	poison(o.memory)
	if err != nil {
		o.at.toldAt = append(o.at.toldAt, w.tick())
	}
}

// sender returns the operation that an entry at n tells of.
func (w *world) sender(n *node, e cq.Entry, kind action) *operation {
	var m *operation
	switch hasData := e.Flags&cq.RemoteData != 0; {
	case !hasData && e.Data == 0:
		m = w.plain[e.Len]
	case hasData && e.Data != 0 && e.Data <= uint64(len(w.ops)):
		m = w.ops[e.Data-1]
	}
	if m == nil || m.Action != kind {
		w.failf("%s has an entry for a %s that nobody made: %+v", n.label, kind, e)
		return nil
	}
	if source := strings.TrimSuffix(e.Source.String(), "/alias"); m.peer.name != n.name || e.Len != m.Size || !w.MSG && source != m.at.name {
		w.failf("%v came to %s, with %d bytes and from %v", m, n.label, e.Len, e.Source)
	}
	n.sources[m.at.name] = e.Source
	for _, earlier := range w.ops[:m.id] {
		if earlier.Action == write && earlier.peer == n && (earlier == m || earlier.orders(m)) && !earlier.applied() {
			m.passed = append(m.passed, earlier)
		}
	}
	return m
}

func (w *world) onNotice(n *node, e cq.Entry) {
	if m := w.sender(n, e, write); m != nil {
		if m.noticed {
			w.failf("%v was noticed twice", m)
		}
		m.noticed = true
	}
}

func (w *world) onMessage(r *operation, e cq.Entry) {
	m := w.sender(r.at, e, send)
	if m == nil {
		return
	}
	w.logf("#%d has #%d", r.id, m.id)
	if e.Tag != uint64(m.Tag) || !r.matches(m) || r.redeems && r.claimed != m {
		w.failf("%v got %v, with tag %d", r, m, e.Tag)
	}
	if r.Action == peek && r.op.Flags&fabric.Discard == 0 {
		if r.op.Flags&fabric.Claim != 0 {
			r.claimed = m
		}
		return
	}
	if m.taker != nil {
		w.failf("%v was received twice", m)
	}
	if m.taker = r; r.Action == peek {
		return
	}
	got := e.Buf
	if r.op.Vec != nil {
		got = r.memory[:min(r.Size, m.Size)]
	}
	if !bytes.Equal(got, pattern(m.id, min(r.Size, m.Size))) || (e.Err != nil) != (m.Size > r.Size) {
		w.failf("%v has the wrong bytes of %v, or the wrong error (%v)", r, m, e.Err)
	}
}

func (w *world) onSuccess(o *operation) {
	switch {
	case o.Action == write && o.op.Flags&fabric.Local == 0 && !o.applied():
		w.failf("%v succeeded before it was applied", o)
	case o.Action == read && o.sees == nil && !bytes.Equal(o.memory[:o.Size], pattern(0, o.Size)):
		w.failf("%v has the wrong bytes", o)
	case o.Action == read && o.sees != nil && !bytes.Equal(o.memory[:o.Size], pattern(o.sees.id, o.Size)):
		o.passed = append(o.passed, o.sees)
	case o.op.Kind == fabric.OpFetchAtomic:
		seen := fetch{o.peer, binary.NativeEndian.Uint64(o.memory)}
		if w.fetched[seen] || seen.value > uint64(len(w.ops)) {
			w.failf("%v fetched %d, as another has or none can", o, seen.value)
		}
		w.fetched[seen] = true
	}
}

func (o *operation) slot() []byte  { return o.peer.memory[o.op.Offset:][:o.Size] }
func (o *operation) applied() bool { return bytes.Equal(o.slot(), pattern(o.id, o.Size)) }

func (o *operation) appliedInPart() bool {
	for i, b := range o.slot() {
		if b != 0 && b != pattern(o.id, o.Size)[i] {
			return false
		}
	}
	return true
}

// precedes reports whether o is ahead of later on their way. Two names are two ways until they are known
// to be one.
func (o *operation) precedes(later *operation) bool {
	return o.at == later.at && o.op.Peer == later.op.Peer && o.olderThan(later)
}

// orders reports whether later is to see o's effect.
func (o *operation) orders(later *operation) bool {
	return o.precedes(later) && (o.op.Flags&fabric.Background == 0 || later.op.Flags&fabric.Fence != 0)
}

func (o *operation) olderThan(later *operation) bool {
	return o.accepted != 0 && (later.started == 0 || o.accepted < later.started)
}

func (o *operation) matches(m *operation) bool {
	return (o.Tag == m.Tag || o.Tag == anyTag && m.Tag != 0) && (o.peer == nil || o.peer.name == m.at.name)
}

// succeeded also holds for an operation that reports only failure, and has not.
func (o *operation) succeeded() bool {
	return !o.refused && o.err == nil && (o.done || o.op.Flags&fabric.NoCompletion != 0)
}

// confirmed reports whether the promises say that a transmit has arrived.
func (o *operation) confirmed() bool {
	acknowledged := o.op.Flags&fabric.Delivery != 0 || o.Action != send && o.op.Flags&fabric.Local == 0
	return o.succeeded() && (o.done && acknowledged || o.at.verdict == nil && !o.forged && o.Action == send)
}

// checkCaps holds each node to its limits.
func (w *world) checkCaps() {
	const floor = 32 << 10
	for _, n := range w.seated {
		s := n.ep.Stats()
		w.locked(func() {
			senders := map[*node]bool{}
			for _, o := range w.ops {
				if o.Action == send && o.peer.name == n.name {
					senders[o.at] = true
				}
			}
			peers := len(senders)
			// A loss parts a sender's two names, and each has credit of its own until they are known to be one.
			if w.disturbed && slices.ContainsFunc(w.ops, func(o *operation) bool { return o.at == n && isAlias(o.name) }) {
				peers *= 2
			}
			if n.PeerBytes != 0 && s.KeptBytes > peers*n.PeerBytes || n.PeerEnvelopes != 0 && s.KeptMessages > peers*n.PeerEnvelopes ||
				n.MaxKeptBytes != 0 && s.KeptBytes > n.MaxKeptBytes+peers*floor {
				w.failf("%s, with %d senders and limits %+v, has %+v", n.label, peers, n.seat, s)
			}
		})
	}
}

// checkSendFirst expects the sends that fit the credit all together to have needed no receive.
func (w *world) checkSendFirst() {
	type route struct{ from, to *node }
	count, size := map[route]int{}, map[route]int{}
	for _, o := range w.ops {
		if o.early = o.done; o.Action == send {
			count[route{o.at, o.peer}]++
			size[route{o.at, o.peer}] += o.Size
		}
	}
	for _, o := range w.ops {
		if o.Action != send || o.done || o.succeeded() || w.disturbed {
			continue
		}
		r, to := route{o.at, o.peer}, o.peer
		if to.MaxKeptBytes == 0 && count[r] <= cmp.Or(to.PeerEnvelopes, 4096) && size[r] <= cmp.Or(to.PeerBytes, 4<<20) {
			w.failf("%v waits, though it is within its credit", o)
		}
	}
}

// checkNothingStuck runs when the network is well and all messages have been received.
func (w *world) checkNothingStuck() {
	for _, o := range w.ops {
		if !o.done && !o.succeeded() {
			w.failf("%v is stuck", o)
		}
	}
}

// checkRecovery expects that no failure is remembered. A first try may be the one that is told of
// a loss, and a second may find a connection whose loss nobody had reason to notice.
func (w *world) checkRecovery(living []*node) {
	for _, from := range living {
		for _, to := range living {
			hello := func() error { // not plain, so that it stays empty and fits any credit
				defer w.drain(to)
				return w.do(w.newOperation(step{Action: send, Variant: 3, Flags: fabric.Delivery, Blocking: true, Time: time.Minute}, from, to))
			}
			err := hello()
			if errors.Is(err, fabric.ErrUnreachable) && lossCount.MatchString(err.Error()) {
				err = hello()
			}
			if err != nil {
				if again := hello(); again != nil {
					w.locked(func() { w.failf("%s cannot reach %s: %v; and then: %v", from.label, to.label, err, again) })
				}
			}
		}
	}
}

var lossCount = regexp.MustCompile(`(\d+) (?:earlier )?transmit\(s\) may not have arrived`)

// checkOutcome runs when all nodes have closed.
func (w *world) checkOutcome() {
	w.checkNothingStuck()
	for _, o := range w.ops {
		w.checkError(o)
		w.checkEffect(o)
		if o.Action == send && o.taker != nil {
			w.checkOrder(o)
			w.checkPrefix(o)
		}
	}
	for _, n := range w.nodes {
		w.checkNode(n)
	}
}

func (w *world) checkError(o *operation) {
	is := func(target error) bool { return errors.Is(o.err, target) }
	switch {
	case o.canceled && !is(fabric.ErrCanceled) && !is(fabric.ErrAborted):
		w.failf("%v was canceled, and ended with %v", o, o.err)
	case o.forged && o.confirmed():
		w.failf("%v succeeded with a wrong key", o)
	case o.err == nil, o.refused && is(fabric.ErrAgain), is(fabric.ErrTruncated), is(fabric.ErrNoMessage) && o.Action == peek, is(fabric.ErrAccess) && o.forged:
	case o.withdrawn && (is(fabric.ErrCanceled) || is(fabric.ErrAborted)):
	case is(fabric.ErrAccess) && (o.op.Flags&fabric.Fence != 0 || o.refused && o.at.CQSize != 0) && w.followsDenial(o):
	case is(fabric.ErrAborted) && (o.redeems || o.Action == peek) && w.undoes(o.at):
	case !w.disturbed:
		w.failf("%v failed for no reason: %v", o, o.err)
	case !is(fabric.ErrUnreachable) && !is(fabric.ErrClosed) && !is(fabric.ErrAccess) && !is(fabric.ErrCanceled) && !is(io.EOF) && !is(fabric.ErrInvalid):
		w.failf("%v failed in a way that no fault explains: %v", o, o.err)
	}
}

func (w *world) checkEffect(o *operation) {
	if o.done && !isPoisoned(o.memory) {
		w.failf("%v was written to after it had completed", o)
	}
	for _, earlier := range o.passed {
		if earlier.confirmed() || earlier.succeeded() && !earlier.forged && !w.disturbed {
			w.failf("%v was seen before %v", o, earlier)
		}
	}
	if o.op.Flags&fabric.Fence != 0 && o.done && o.err == nil && !w.disturbed && w.missesDenial(o) {
		w.failf("%v succeeded, though a write before it was denied in silence", o)
	}
	noEffect, aborted := w.hasNoEffect(o), errors.Is(o.err, fabric.ErrAborted)
	switch o.Action {
	case send:
		if noEffect && o.taker != nil {
			w.failf("%v was to have no effect, and arrived", o)
		} else if o.confirmed() && o.taker == nil {
			w.failf("%v was confirmed, and never arrived", o)
		}
	case write:
		switch {
		case noEffect && (o.noticed || !bytes.Equal(o.slot(), zeros[:o.Size])):
			w.failf("%v was to have no effect, and had", o)
		case !o.appliedInPart():
			w.failf("%v has left bytes that were never its own", o)
		case !noEffect && !aborted && !w.disturbed && (!o.applied() || o.noticed != (o.op.Flags&fabric.RemoteData != 0)):
			w.failf("%v was not applied, or not noticed", o)
		}
	default:
	}
}

func (w *world) hasNoEffect(o *operation) bool {
	return o.refused || o.forged || errors.Is(o.err, fabric.ErrCanceled) || errors.Is(o.err, fabric.ErrAccess) && !w.disturbed
}

// followsDenial reports whether o's node may have had an access denied by o's peer before.
func (w *world) followsDenial(o *operation) bool {
	return slices.ContainsFunc(w.ops, func(earlier *operation) bool {
		return earlier.forged && earlier.at == o.at && earlier.peer == o.peer && (o.accepted == 0 || earlier.started < o.accepted)
	})
}

// missesDenial reports whether a fence follows a forged write that wrote no entry, and no fence has failed for that.
func (w *world) missesDenial(fence *operation) bool {
	return slices.ContainsFunc(w.ops, func(o *operation) bool {
		return o.forged && o.precedes(fence) && o.op.Flags&fabric.NoCompletion != 0 && !o.refused && !o.withdrawn
	}) && !slices.ContainsFunc(w.ops, func(o *operation) bool {
		return o.op.Flags&fabric.Fence != 0 && o.at == fence.at && o.peer == fence.peer && errors.Is(o.err, fabric.ErrAccess)
	})
}

// undoes reports whether a match at n may have been undone, because either of its ends was canceled.
func (w *world) undoes(n *node) bool {
	return slices.ContainsFunc(w.ops, func(o *operation) bool {
		return o.withdrawn && !o.starved && (o.Action == send && o.peer.name == n.name || (o.Action == receive || o.Action == peek) && o.at == n)
	})
}

// checkPrefix expects that m, which has arrived, did not follow a gap that its sender had not been told of.
func (w *world) checkPrefix(m *operation) {
	for _, o := range w.ops[:m.id] {
		if o.Action == send && o.precedes(m) && o.succeeded() && o.taker == nil && o.peer == m.taker.at &&
			!slices.ContainsFunc(m.at.toldAt, func(at int) bool { return o.started < at && at < m.accepted }) {
			w.failf("%v arrived, though %v was lost and nobody had been told", m, o)
		}
	}
}

// watchdogDelay is how long a domain may go unpolled after its callers have stopped.
const watchdogDelay = 2 * time.Millisecond

// checkPrompt expects an operation that was withdrawn at a time to have ended by now, whatever its peer does. A
// device that is in the middle of an access has to finish that.
func (w *world) checkPrompt(what any, at time.Time) {
	if late := time.Since(at); late > watchdogDelay && (!w.Faults.Direct || !w.Faults.Lend) {
		w.failf("%v ended %v after it was asked to", what, late)
	}
}

// checkOrder expects that m passed no message, and its receive no receive, that would have matched.
func (w *world) checkOrder(m *operation) {
	r := m.taker
	// A receive for an alias waits until that is known. One from any returns if its message is cut off.
	steady := func(r *operation) bool {
		return !r.redeems && !isAlias(r.name) && !w.knownByAliasAlone(r) && (!w.disturbed || w.MSG) && !w.undoes(r.at)
	}
	for _, o := range w.ops {
		switch {
		case o.Action == send && o.precedes(m) && o.taker != nil && o.taker.at == r.at && !o.taker.redeems:
			if r.matches(o) && r.olderThan(o.taker) && (steady(r) || r.peer != nil && !isAlias(r.name) && !w.Faults.Unverified && !w.undoes(r.at)) {
				w.failf("%v was matched before %v", m, o)
			}
		case o.starved && o.at == r.at && o.matches(m) && o.olderThan(r) && steady(o) && !r.redeems && o.op.Flags&fabric.MultiRecv == 0:
			if r.early || m.early {
				w.failf("%v went to %v, though %v was older", m, r, o)
			}
		}
	}
}

// knownByAliasAlone reports whether r's node may have dialled its peer by the alias, and not believed the
// name that it answered with.
func (w *world) knownByAliasAlone(r *operation) bool {
	return w.Faults.Unverified && r.peer != nil && slices.ContainsFunc(w.ops, func(o *operation) bool {
		return o.at == r.at && o.name == nameOf(r.peer, true) && o.Action != receive && o.Action != peek
	})
}

func (w *world) checkNode(n *node) {
	missing, least, most := 0, uint64(0), uint64(0)
	for _, o := range w.ops {
		if o.Action == send && o.at == n && o.succeeded() && o.taker == nil {
			missing++
		}
		if o.Action == add && o.peer == n && !w.hasNoEffect(o) {
			if most++; o.confirmed() || !w.disturbed && o.err == nil {
				least++
			}
		}
	}
	if sum := binary.NativeEndian.Uint64(n.memory); sum < least || sum > most {
		w.failf("%s counts %d atomics, and should have from %d to %d", n.label, sum, least, most)
	}
	if !bytes.Equal(n.memory[counterSize:slotsStart], pattern(0, slotsStart-counterSize)) || !bytes.Equal(n.memory[n.nextSlot:], zeros[n.nextSlot:]) {
		w.failf("%s has changes in its region where nobody wrote", n.label)
	}
	if !isPoisoned(n.abandoned) {
		w.failf("%s had its region written to after it was closed", n.label)
	}
	if !n.gone {
		w.failf("%s is stuck in Close", n.label)
	}
	if n.verdict == nil {
		return
	}
	counted := 0
	if match := lossCount.FindStringSubmatch(n.verdict.Error()); match != nil {
		counted = must(strconv.Atoi(match[1]))
	}
	if counted < max(1, missing) || !w.disturbed {
		w.failf("%s lost %d messages, and closed with: %v", n.label, missing, n.verdict)
	}
}
