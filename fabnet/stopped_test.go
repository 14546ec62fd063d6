//go:build unix

package fabnet_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabnet"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

// A peer that is stopped leaves transfers half done. The fabric resets those a second after their context ends.
func TestDeadlinesOutlastAStoppedPeer(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		c, process := dialProcess(t, "echo")
		sent := pattern(6 << 20)
		got := make([]byte, len(sent))
		written, err := c.Write(sent[:1<<20])
		must(t, err)
		process.Signal(syscall.SIGSTOP)

		must(t, c.SetDeadline(time.Now().Add(300*time.Millisecond)))
		n, err := c.Write(sent[written:])
		wantOpError(t, err, "write", os.ErrDeadlineExceeded)
		must(t, c.SetDeadline(time.Now().Add(100*time.Millisecond)))
		read, err := io.ReadFull(c, got)
		wantOpError(t, err, "read", os.ErrDeadlineExceeded)

		process.Signal(syscall.SIGCONT)
		must(t, c.SetDeadline(time.Time{}))
		rest := make(chan error, 1)
		go func() {
			_, err := c.Write(sent[written+n:])
			rest <- err
		}()
		_, err = io.ReadFull(c, got[read:])
		must(t, errors.Join(err, <-rest))
		if !bytes.Equal(got, sent) {
			t.Error("the echo differs from what was written")
		}
	})
}

func TestCloseGoesOnInTheBackground(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		c, process := dialProcess(t, "discard")
		process.Signal(syscall.SIGSTOP)
		_, err := c.Write(pattern(900_000))
		must(t, errors.Join(err, c.Close()))
		process.Signal(syscall.SIGCONT)
		process.Output() // it fails unless the stream ends cleanly
	})
}

func TestCloseOfAnIdleConnectionNeedsNoPeer(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		fabnet.SetLinger(t, time.Hour)
		c, process := dialProcess(t, "echo")
		_, err := c.Write([]byte("x"))
		must(t, err)
		_, err = c.Read(make([]byte, 1)) // which acknowledges the write
		must(t, err)
		process.Signal(syscall.SIGSTOP)
		release, closed := fabnet.HoldDomains(), make(chan error, 1)
		go func() { closed <- c.Close() }()
		select {
		case err = <-closed:
		case <-time.After(time.Minute):
			err = errors.New("Close waits for the goodbye to end")
		}
		release()
		must(t, err)
		process.Signal(syscall.SIGCONT)
		process.Output()
	})
}
