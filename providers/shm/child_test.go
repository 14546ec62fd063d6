//go:build linux

package shm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
	process "github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/providers/shm/internal/seccomp"
)

const (
	childVariable = "GOFABRIC_SHM_TEST_CHILD"
	echoLen       = 3<<20 + 17
	otherUser     = 54321
)

// childSpec describes a process that echoes messages, and has two regions.
type childSpec struct {
	Source       string
	Namespaces   uintptr
	Mount        string // a folder to cover with a tmpfs of one page
	DenyCMA      uint32 // what seccomp does about it
	UID          int
	EchoFromHeap bool
	HidesPeers   bool // its kernel seems to be gVisor
	env          []string
}

// childReport is the line that a child prints when it is ready.
type childReport struct {
	Name             string
	Alloced, Heap    fabric.Remote
	Lacking, Failure string
}

// Messages that a child obeys before it echoes them.
const (
	orderDenyCMA     = "deny cma"
	orderCloseRegion = "close region"
	orderFlood       = "flood " // and a Remote in JSON, to write to until that fails
)

func runChild(text string) int {
	var spec childSpec
	out := json.NewEncoder(os.Stdout)
	err := json.Unmarshal([]byte(text), &spec)
	if err == nil {
		err = spec.confine()
	}
	if err != nil {
		_ = out.Encode(childReport{Lacking: err.Error()})
		return 1
	}
	if err := spec.echo(out); err != nil && !errors.Is(err, context.Canceled) {
		_ = out.Encode(childReport{Failure: err.Error()})
		return 1
	}
	return 0
}

func (s childSpec) confine() error {
	if s.HidesPeers {
		peerCredentials = ownCredentials
	}
	if s.Mount != "" {
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return err
		}
		if err := unix.Mount("tmpfs", s.Mount, "tmpfs", 0, "size=4k"); err != nil {
			return err
		}
	}
	if s.UID != 0 {
		if err := syscall.Setuid(s.UID); err != nil {
			return err
		}
	}
	if s.DenyCMA != 0 {
		return seccomp.DenyCMA(s.DenyCMA)
	}
	return nil
}

func (s childSpec) echo(out *json.Encoder) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); cancel() }()
	ep, err := fabric.Open(ctx, fabric.Hints{Provider: providerName, Source: s.Source})
	if err != nil {
		return err
	}
	defer func() { _ = ep.Close() }()
	access := fabric.RegionAttr{RemoteRead: true, RemoteWrite: true}
	alloced, allocErr := ep.Domain().Alloc(echoLen, access)
	heap, heapErr := ep.Domain().Register(make([]byte, echoLen), access)
	inbox, inboxErr := ep.Domain().Alloc(echoLen, fabric.RegionAttr{}) // so that its echoes are mirrored
	if err := errors.Join(allocErr, heapErr, inboxErr, out.Encode(childReport{Name: ep.Name(), Alloced: alloced.Remote(), Heap: heap.Remote()})); err != nil {
		return err
	}
	buf := inbox.Bytes()
	if s.EchoFromHeap {
		buf = make([]byte, echoLen)
	}
	for {
		entry, err := ep.Recv(ctx, buf, av.Any)
		if string(entry.Buf) == orderDenyCMA {
			err = seccomp.DenyCMA(unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM))
		} else if string(entry.Buf) == orderCloseRegion {
			err = alloced.Close()
		} else if text, ok := bytes.CutPrefix(entry.Buf, []byte(orderFlood)); ok {
			flood(ctx, ep, entry.Source, text)
			continue
		}
		if err == nil {
			err = ep.Send(ctx, entry.Buf, entry.Source)
		}
		if err != nil && !errors.Is(err, fabric.ErrUnreachable) {
			return err
		}
	}
}

// flood fills a region with ones and with twos in turn.
func flood(ctx context.Context, ep *fabric.Endpoint, peer av.Addr, remote []byte) {
	op := fabric.Op{Kind: fabric.OpWrite, Peer: peer}
	err := json.Unmarshal(remote, &op.Remote)
	fills := [][]byte{bytes.Repeat([]byte{1}, int(op.Remote.Len)), bytes.Repeat([]byte{2}, int(op.Remote.Len))}
	for i := 0; err == nil; i++ {
		op.Buf = fills[i%2]
		_, err = ep.Do(ctx, &op)
	}
}

type child struct {
	childReport
	*process.Process
}

func startChild(t *testing.T, spec childSpec) *child {
	t.Helper()
	text, err := json.Marshal(spec)
	check(t, err)
	c := &child{Process: process.New(t, append(spec.env, childVariable+"="+string(text)), process.Self(t)).WithInput()}
	c.Cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: spec.Namespaces}
	if spec.Namespaces != 0 && os.Geteuid() != 0 {
		c.Cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		c.Cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		c.Cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := c.TryStart(); err != nil {
		testenv.Missing(t, "a process in namespaces %#x: %v", spec.Namespaces, err)
	}
	if err := c.Receive(&c.childReport); err != nil {
		t.Fatalf("%v\n%s", err, &c.Stderr)
	}
	if c.Lacking != "" {
		testenv.Missing(t, "the right to confine a process as %s: %s", text, c.Lacking)
	} else if c.Failure != "" {
		t.Fatal(c.Failure)
	}
	return c
}

func echo(ctx context.Context, ep *fabric.Endpoint, peer av.Addr, message, buf []byte) error {
	if err := ep.Send(ctx, message, peer); err != nil {
		return err
	}
	entry, err := ep.Recv(ctx, buf, peer)
	if err == nil && !bytes.Equal(entry.Buf, message) {
		err = fmt.Errorf("a message of %d bytes came back changed", len(message))
	}
	return err
}

func writeAndRead(ctx context.Context, ep *fabric.Endpoint, peer av.Addr, r fabric.Remote, data, buf []byte) error {
	if _, err := ep.Do(ctx, &fabric.Op{Kind: fabric.OpWrite, Peer: peer, Remote: r, Buf: data}); err != nil {
		return err
	}
	_, err := ep.Do(ctx, &fabric.Op{Kind: fabric.OpRead, Peer: peer, Remote: r, Buf: buf[:len(data)]})
	if err == nil && !bytes.Equal(buf[:len(data)], data) {
		err = fmt.Errorf("%d bytes were written, and others read back", len(data))
	}
	return err
}

// exercise takes every path to the child, on both sides of every threshold.
func (c *child) exercise(t *testing.T, ep *fabric.Endpoint) av.Addr {
	t.Helper()
	ctx, peer, buf := bounded(t), insert(t, ep, c.Name), make([]byte, echoLen)
	for _, n := range []int{0, 1, maxCoalesced + 1, pieceLen, pieceLen + 1, minLoan - 1, minLoan, maxChunk + 1, echoLen} {
		data := noise(n)
		check(t, echo(ctx, ep, peer, data, buf))
		check(t, writeAndRead(ctx, ep, peer, c.Alloced, data, buf))
		check(t, writeAndRead(ctx, ep, peer, c.Heap, data, buf))
	}
	return peer
}
