//go:build linux

package shm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/fault"
)

const (
	network      = "unixpacket"
	socketPrefix = "gofabric-shm-"
	// maxSocketPath is what a sockaddr_un holds.
	maxSocketPath = 107
	// sweepLimit is how many of a folder's entries a new listener looks at, for dead sockets.
	sweepLimit = 256
	// lockPatience bounds the wait for a folder that another listener is binding in.
	lockPatience = 5 * time.Second
	retryPause   = time.Millisecond
)

// place is where the sockets are: in a folder, or else in the network namespace's abstract names.
type place struct{ dir string }

func (p place) String() string {
	if p.dir == "" {
		return "this network namespace"
	}
	return fmt.Sprintf("%s=%q", dirSetting.Name, p.dir)
}

// reach calls use with a path to the socket that is short enough to bind or connect to.
func (p place) reach(name string, use func(path string) error) error {
	if p.dir == "" {
		return use("@" + name)
	}
	if path := filepath.Join(p.dir, name); len(path) <= maxSocketPath {
		return use(path)
	}
	dir, err := os.Open(p.dir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	path := fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)
	if len(path) > maxSocketPath {
		return fault.Invalid("the name is too long for a socket in %v; shorten either", p)
	}
	return use(path)
}

// bind fails with EADDRINUSE if the address has a live owner.
func (p place) bind(a address) (l *net.UnixListener, err error) {
	if p.dir != "" {
		dir, err := p.lock()
		if err != nil {
			return nil, err
		}
		defer func() { _ = dir.Close() }()
		others, _ := dir.Readdirnames(sweepLimit)
		for _, name := range append(others, a.socketName()) {
			p.removeIfDead(name)
		}
	}
	err = p.reach(a.socketName(), func(path string) error {
		if l, err = net.ListenUnix(network, &net.UnixAddr{Name: path, Net: network}); err == nil && p.dir != "" {
			l.SetUnlinkOnClose(false)
			// The handshake decides who may connect, and can tell the others why not.
			_ = os.Chmod(path, 0o666)
		}
		return err
	})
	return l, err
}

// unbind comes before the socket's close, while no other listener can have taken the name over.
func (p place) unbind(a address) {
	if p.dir != "" {
		_ = os.Remove(filepath.Join(p.dir, a.socketName()))
	}
}

// lock keeps two listeners from both replacing one dead socket. Closing the folder unlocks it.
func (p place) lock() (*os.File, error) {
	dir, err := os.Open(p.dir)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); time.Sleep(retryPause) {
		if time.Since(start) > lockPatience {
			_ = dir.Close()
			return nil, fmt.Errorf("another process has held a lock on the folder for %v", lockPatience)
		}
	}
	return dir, nil
}

// removeIfDead removes a socket that a killed process left.
func (p place) removeIfDead(name string) {
	if !strings.HasPrefix(name, socketPrefix) {
		return
	}
	_ = p.reach(name, func(path string) error {
		if stat, err := os.Lstat(path); err != nil || stat.Mode().Type() != fs.ModeSocket {
			return err
		}
		// A live socket answers one of the wrong type with EPROTOTYPE, and its owner notices nothing.
		probe, err := net.Dial("unixgram", path)
		if errors.Is(err, unix.ECONNREFUSED) { // which gVisor says of a live one too
			probe, err = net.Dial(network, path)
		}
		if err == nil {
			return probe.Close()
		} else if errors.Is(err, unix.ECONNREFUSED) {
			return os.Remove(path)
		}
		return nil
	})
}

func (p place) connect(ctx context.Context, a address) (conn *net.UnixConn, err error) {
	for {
		err = p.reach(a.socketName(), func(path string) error {
			conn, err = new(net.Dialer).DialUnix(ctx, network, nil, &net.UnixAddr{Name: path, Net: network})
			return err
		})
		switch {
		case errors.Is(err, unix.EAGAIN): // the listener's backlog is full
			time.Sleep(retryPause)
		case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ENOENT):
			return nil, fault.New(fault.ErrUnreachable, "%w: nothing listens on that name in %v; both ends need the shm provider, and the same %s",
				unix.ECONNREFUSED, p, dirSetting.Name)
		case errors.Is(err, fs.ErrPermission):
			return nil, fault.New(fault.ErrAccess, "user %d may not open the socket in %v: %w", os.Geteuid(), p, err)
		default:
			return conn, err
		}
	}
}
