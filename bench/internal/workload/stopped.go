//go:build linux

package workload

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// A meeting is one end of a workload in which each end has a region, and knows the other's.
type meeting struct {
	*session
	peer
	Spec
	region *fabric.Region
	other  introduction
}

type introduction struct {
	Process int
	Remote  fabric.Remote
}

// The tags of a meeting's own messages.
const (
	tagIntroduction = iota
	tagDone
)

func withPeer(ctx context.Context, s Spec, ready func(), pattern func(*meeting) (Result, error)) (r Result, err error) {
	m := &meeting{session: new(session), Spec: s}
	defer func() { err = errors.Join(err, m.close()) }()
	if s.Server {
		m.peer, err = m.meetClient(ctx, s, ready)
	} else {
		m.peer, err = m.meetServer(ctx, s)
	}
	if err == nil {
		err = m.introduce()
	}
	if err == nil {
		r, err = pattern(m)
	}
	if err != nil {
		return r, err
	}
	done := &tagged{m.peer, tagDone}
	return r, errors.Join(done.send(nil), done.recv(nil))
}

func (m *meeting) introduce() (err error) {
	access := fabric.RegionAttr{RemoteRead: true, RemoteWrite: true}
	if m.Pattern == BesideMapped {
		m.region, err = m.ep.Domain().Alloc(m.Size, access)
	} else {
		m.region, err = m.ep.Domain().Register(buffer(m.Size), access)
	}
	if err != nil {
		return err
	}
	m.keep(m.region)
	own, _ := json.Marshal(introduction{os.Getpid(), m.region.Remote()}) // plain data
	if err := (&tagged{m.peer, tagIntroduction}).send(own); err != nil {
		return err
	}
	entry, err := m.ep.Do(m.ctx, &fabric.Op{Kind: fabric.OpRecvTagged, Tag: tagIntroduction, MaxAlloc: 1 << 10})
	if err != nil {
		return err
	}
	return json.Unmarshal(entry.Buf, &m.other)
}

func (m *meeting) op(kind fabric.OpKind, flags fabric.Flags, buf []byte) *fabric.Op {
	op := &fabric.Op{Kind: kind, Flags: flags, Peer: m.addr, Buf: buf}
	if kind != fabric.OpSend {
		op.Remote = m.other.Remote
	}
	return op
}

// whileStopped times work, with the other end's process stopped.
func (m *meeting) whileStopped(work func() error) (r Result, err error) {
	if err := unix.Kill(m.other.Process, unix.SIGSTOP); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, unix.Kill(m.other.Process, unix.SIGCONT)) }()
	for state := []byte(nil); !bytes.Contains(state, []byte(") T ")); time.Sleep(time.Millisecond) {
		if state, err = os.ReadFile(fmt.Sprintf("/proc/%d/stat", m.other.Process)); err != nil {
			return r, err
		}
	}
	start := time.Now()
	err = work()
	return Result{Usec: microseconds(time.Since(start))}, err
}

func pastDeadline(m *meeting) (latest Result, err error) {
	const deadline = 50 * time.Millisecond
	if m.Server {
		return latest, nil
	}
	for _, kind := range []fabric.OpKind{fabric.OpRead, fabric.OpWrite, fabric.OpSend} {
		r, err := m.whileStopped(func() error {
			ctx, cancel := context.WithTimeout(m.ctx, deadline)
			defer cancel()
			if _, err := m.ep.Do(ctx, m.op(kind, 0, m.region.Bytes())); !errors.Is(err, context.DeadlineExceeded) {
				return errors.Join(err, fmt.Errorf("the %v did not wait for its deadline", kind))
			}
			return nil
		})
		if err != nil {
			return r, err
		}
		latest.Usec = max(latest.Usec, r.Usec-microseconds(deadline))
	}
	return latest, nil
}

func closeUnderWriter(m *meeting) (Result, error) {
	if !m.Server {
		time.Sleep(settling)
		return m.whileStopped(m.region.Close)
	}
	for {
		if _, err := m.ep.Do(m.ctx, m.op(fabric.OpWrite, 0, m.region.Bytes())); errors.Is(err, fabric.ErrAccess) {
			return Result{}, nil
		} else if err != nil {
			return Result{}, err
		}
	}
}

// behindStoppedSender needs a Size beyond the credit, so that the server's messages wait for their receives.
func behindStoppedSender(m *meeting) (r Result, err error) {
	for i := 0; m.Server && i < m.Lanes && err == nil; i++ {
		err = m.ep.Post(m.op(fabric.OpSend, fabric.NoCompletion, m.region.Bytes()))
	}
	if m.Server {
		return r, err
	}
	for m.ep.Stats().KeptMessages < m.Lanes {
		time.Sleep(time.Millisecond)
	}
	other, err := m.open(m.ctx, m.Spec, m.anyPort())
	if err != nil {
		return r, err
	}
	to, err := other.AV().Insert(m.ctx, m.ep.Name())
	if err != nil {
		return r, err
	}
	post := func() error { return m.ep.PostRecv(m.region.Bytes(), av.Any, nil) }
	receive := func() error {
		var entry [1]cq.Entry
		_, err := m.ep.RxCQ().Wait(m.ctx, entry[:])
		return errors.Join(err, entry[0].Err)
	}
	r, err = m.whileStopped(func() error { return errors.Join(repeat(m.Lanes, post), other.Send(m.ctx, nil, to), receive()) })
	if err != nil {
		return r, err
	}
	return r, errors.Join(post(), repeat(m.Lanes, receive))
}

func repeat(n int, f func() error) (err error) {
	for ; n > 0 && err == nil; n-- {
		err = f()
	}
	return err
}
