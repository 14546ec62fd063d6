//go:build linux

package shm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/fabric"
)

func TestConfinedPeers(t *testing.T) {
	for name, spec := range map[string]childSpec{
		"not at all":     {},
		"tiny dev shm":   {Namespaces: unix.CLONE_NEWNS, Mount: "/dev/shm"},
		"absent dev shm": {Namespaces: unix.CLONE_NEWNS, Mount: "/dev"},
		"absent proc":    {Namespaces: unix.CLONE_NEWNS, Mount: "/proc"},
		"CMA forbidden":  {DenyCMA: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		"CMA absent":     {DenyCMA: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		"CMA fatal":      {DenyCMA: unix.SECCOMP_RET_KILL_PROCESS, env: []string{disableCMASetting.Name + "=yes"}},
		"own pids":       {Namespaces: unix.CLONE_NEWPID},
	} {
		t.Run(name, func(t *testing.T) { startChild(t, spec).exercise(t, open(t, "")) })
	}
}

// As under Yama, the child can read none of this process by system call.
func TestAllocMemoryIsLentWithoutCMA(t *testing.T) {
	c, ep := startChild(t, childSpec{DenyCMA: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}), open(t, "")
	peer := insert(t, ep, c.Name)
	regions := func() int {
		maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", c.Pid()))
		check(t, err)
		return strings.Count(string(maps), "gofabric-region")
	}
	r, err := ep.Domain().Alloc(echoLen, fabric.RegionAttr{})
	check(t, err)
	defer func() { check(t, r.Close()) }()
	copy(r.Bytes(), noise(echoLen))
	before := regions()
	for range 3 {
		check(t, echo(bounded(t), ep, peer, r.Bytes(), make([]byte, echoLen)))
	}
	if regions() != before+1 {
		t.Errorf("the peer has %d regions mapped, and had %d", regions(), before)
	}
}

// ownCredentials is SO_PEERCRED as gVisor has it.
func ownCredentials(int, int, int) (*unix.Ucred, error) {
	return &unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Geteuid())}, nil
}

func TestAnotherUserWhereTheKernelHidesIt(t *testing.T) {
	defer func() { peerCredentials = unix.GetsockoptUcred }()
	peerCredentials = ownCredentials
	c, ep := startChild(t, childSpec{UID: otherUser, HidesPeers: true, env: []string{allowSetting.Name + "=any"}}), open(t, "")
	wantText(t, ep.Connect(bounded(t), insert(t, ep, c.Name)), fmt.Sprint("user ", otherUser, " holds"))
	c = startChild(t, childSpec{UID: otherUser, HidesPeers: true})
	wantText(t, ep.Connect(bounded(t), insert(t, ep, c.Name)), fmt.Sprint("does not admit user ", os.Geteuid()))
	startChild(t, childSpec{HidesPeers: true}).exercise(t, ep)
	check(t, ep.Close())
}

func TestCMAThatStopsWorking(t *testing.T) {
	c, ep := startChild(t, childSpec{EchoFromHeap: true}), open(t, "")
	peer := c.exercise(t, ep)
	check(t, echo(bounded(t), ep, peer, []byte(orderDenyCMA), make([]byte, 64)))
	c.exercise(t, ep)
}

func TestContainersThatShareOnlyAFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("deep", 30)) // beyond what a socket address holds
	check(t, os.Mkdir(dir, 0o700))
	spec := childSpec{
		Source: "shm://cache", Mount: "/dev/shm", env: []string{dirSetting.Name + "=" + dir},
		Namespaces: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
	}
	c := startChild(t, spec)
	t.Setenv(dirSetting.Name, dir)
	ep := open(t, "")
	peer := c.exercise(t, ep)

	check(t, ep.PostRecv(nil, peer, nil))
	c.Kill()
	wantFailedRecv(t, ep)

	startChild(t, spec).exercise(t, ep) // over the socket that the first one left
}

func TestAFolderIsLeftEmpty(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(dirSetting.Name, dir)
	startChild(t, childSpec{}).Kill()
	check(t, open(t, "").Close())
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("the folder holds %v, %v", left, err)
	}
}

func TestAnotherUser(t *testing.T) {
	t.Run("holds the name", func(t *testing.T) {
		c, ep := startChild(t, childSpec{UID: otherUser, env: []string{allowSetting.Name + "=any"}}), open(t, "")
		_, err := ep.Do(bounded(t), &fabric.Op{Kind: fabric.OpSend, Peer: insert(t, ep, c.Name), Flags: fabric.Delivery})
		wantText(t, err, fmt.Sprint("user ", otherUser, " holds"), fmt.Sprint(allowSetting.Name, "=", otherUser))
		if !errors.Is(err, fabric.ErrAccess) {
			t.Errorf("%v does not match ErrAccess", err)
		}
	})
	t.Run("refused", func(t *testing.T) {
		t.Setenv(allowSetting.Name, fmt.Sprint(otherUser))
		c, ep := startChild(t, childSpec{UID: otherUser}), open(t, "")
		_, err := ep.Do(bounded(t), &fabric.Op{Kind: fabric.OpSend, Peer: insert(t, ep, c.Name), Flags: fabric.Delivery})
		wantText(t, err, fmt.Sprint("runs as user ", otherUser), fmt.Sprint(allowSetting.Name, "=", os.Geteuid()))
		if !errors.Is(err, fabric.ErrRejected) {
			t.Errorf("%v does not match ErrRejected", err)
		}
	})
	for _, allowed := range []string{" Any ", fmt.Sprint("7, ", os.Geteuid())} {
		t.Run("admitted", func(t *testing.T) {
			t.Setenv(allowSetting.Name, fmt.Sprint(otherUser))
			c := startChild(t, childSpec{UID: otherUser, env: []string{allowSetting.Name + "=" + allowed}})
			c.exercise(t, open(t, ""))
			if n := len(mappings(t, "gofabric-region")); n > 0 {
				t.Errorf("%d regions of another user are mapped", n)
			}
		})
	}
}
