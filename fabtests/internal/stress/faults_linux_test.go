package stress

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

const mappedLen = 1 << 20

func mapFile(t *testing.T, prot int) (*os.File, []byte) {
	f, err := os.Create(filepath.Join(t.TempDir(), "mapped"))
	ok(t, err)
	ok(t, f.Truncate(mappedLen))
	mem, err := unix.Mmap(int(f.Fd()), 0, mappedLen, prot, unix.MAP_SHARED)
	ok(t, err)
	t.Cleanup(func() {
		ok(t, unix.Munmap(mem))
		ok(t, f.Close())
	})
	return f, mem
}

func TestMemoryThatFaultsCostsOneOperation(t *testing.T) {
	onEachProvider(t, func(t *testing.T, provider string) {
		_, readOnly := mapFile(t, unix.PROT_READ)
		file, shrunk := mapFile(t, unix.PROT_READ|unix.PROT_WRITE)
		ep, target := open(t, provider, fabric.EndpointAttr{}), open(t, provider, fabric.EndpointAttr{})
		peer, both := insert(t, ep, target.Name()), fabric.RegionAttr{RemoteRead: true, RemoteWrite: true}
		do := func(kind fabric.OpKind, r *fabric.Region, offset uint64, buf []byte) error {
			return errOf(ep.Do(bounded(t), &fabric.Op{Kind: kind, Flags: fabric.Delivery, Peer: peer, Remote: r.Remote(), Offset: offset, Buf: buf}))
		}

		wantError(t, errOf(target.Domain().Register(readOnly, both)), fabric.ErrInvalid, "read-only")
		readable, err := target.Domain().Register(readOnly, fabric.RegionAttr{RemoteRead: true})
		ok(t, err)
		region, err := target.Domain().Register(shrunk, both)
		ok(t, err)
		wantError(t, errOf(target.Domain().RegisterVec([][]byte{shrunk, readOnly}, both)), fabric.ErrInvalid, "read-only")
		joined, err := target.Domain().RegisterVec([][]byte{shrunk[mappedLen-8:], make([]byte, 8)}, both)
		ok(t, err)
		ok(t, file.Truncate(mappedLen/2))
		wantError(t, do(fabric.OpWrite, joined, 0, make([]byte, 16)), fabric.ErrAccess, "shrunk")
		for _, size := range []int{8, mappedLen / 2} {
			for _, kind := range []fabric.OpKind{fabric.OpWrite, fabric.OpRead} {
				wantError(t, do(kind, region, mappedLen/2, make([]byte, size)), fabric.ErrAccess, "shrunk")
				wantError(t, do(kind, region, 0, shrunk[mappedLen-size:]), unix.EFAULT, "shrunk")
				ok(t, do(kind, region, 0, make([]byte, size)))
			}
			wantError(t, do(fabric.OpRead, readable, 0, readOnly[:size]), unix.EFAULT, "read-only")
			wantError(t, ep.Send(bounded(t), shrunk[mappedLen-size:], peer), unix.EFAULT, "shrunk")
			wantError(t, target.PostRecv(readOnly[:size], av.Any, nil), unix.EFAULT, "read-only")
			wantError(t, errOf(target.Recv(bounded(t), readOnly[:size], av.Any)), unix.EFAULT, "read-only")
			wantError(t, target.Post(&fabric.Op{Kind: fabric.OpRecv, Vec: [][]byte{make([]byte, 1), readOnly[:size]}}), unix.EFAULT, "read-only")
			ok(t, do(fabric.OpWrite, region, 0, readOnly[:size]))
		}
		own, err := ep.Domain().Alloc(8, fabric.RegionAttr{}) // which alone needs no check
		ok(t, err)
		ok(t, ep.TryInject(own.Bytes(), peer))
		defer func() { ok(t, own.Close()) }()
		wantError(t, ep.TryInject(shrunk[mappedLen-8:], peer), unix.EFAULT, "shrunk")
		if s := ep.Stats(); s.Connects != 1 || s.Losses != 0 {
			t.Errorf("the connection was lost: %+v", s)
		}
	})
}
