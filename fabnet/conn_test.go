package fabnet_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/go-ofi/gofabric/fabnet"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestConn(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		l := listen(t)
		nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
			if c1, err = (fabnet.Config{}).Dial(context.Background(), l.Addr().String()); err == nil {
				c2, err = l.Accept()
			}
			return c1, c2, func() { _, _ = c1.Close(), c2.Close() }, err
		})
	})
}

// writeUntilBlocked returns how much of data the connection took.
func writeUntilBlocked(t *testing.T, c net.Conn, data []byte) int {
	t.Helper()
	must(t, c.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	n, err := c.Write(data)
	wantOpError(t, err, "write", os.ErrDeadlineExceeded)
	must(t, c.SetWriteDeadline(time.Time{}))
	return n
}

func wantStream(t *testing.T, c net.Conn, want []byte) {
	t.Helper()
	if got, err := io.ReadAll(c); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("read %d bytes and %v, which are not the %d that were written", len(got), err, len(want))
	}
}

func TestBlockedWriteCountsWhatCloseDelivers(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		client, server := pair(t, listen(t))
		data := pattern(4 << 20)
		n := writeUntilBlocked(t, client, data)
		if n == 0 || n > 1<<20 {
			t.Errorf("%d bytes were taken with nobody reading", n)
		}
		must(t, client.Close())
		wantStream(t, server, data[:n])
	})
}

func TestManySmallWritesNeedNoReader(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		client, server := pair(t, listen(t))
		data := pattern(5000)
		for i := range data {
			_, err := client.Write(data[i : i+1])
			must(t, err)
		}
		must(t, client.Close())
		wantStream(t, server, data)
	})
}

// despiteDeadlines moves all of data, under deadlines that often pass in the middle of a call.
func despiteDeadlines(data []byte, setDeadline func(time.Time) error, move func([]byte) (int, error)) error {
	for i := 0; len(data) > 0; i++ {
		if err := setDeadline(time.Now().Add(time.Microsecond << (i % 12))); err != nil {
			return err
		}
		n, err := move(data[:min(len(data), 1+i*7919%300_000)])
		if data = data[n:]; err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return nil
}

func TestDeadlinesLoseNoByte(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		c, _ := dialProcess(t, "echo")
		sent := pattern(8 << 20)
		got, written := make([]byte, len(sent)), make(chan error, 1)
		go func() { written <- despiteDeadlines(sent, c.SetWriteDeadline, c.Write) }()
		must(t, despiteDeadlines(got, c.SetReadDeadline, c.Read))
		must(t, <-written)
		if !bytes.Equal(got, sent) {
			t.Error("the echo differs from what was written")
		}
	})
}

func TestCloseWrite(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		client, server := pair(t, listen(t))
		data := pattern(2 << 20)
		n := writeUntilBlocked(t, client, data)
		must(t, closeWrite(client))
		must(t, closeWrite(client))
		_, err := client.Write([]byte("late"))
		wantOpError(t, err, "write", syscall.EPIPE)
		wantStream(t, server, data[:n])
		wantStream(t, server, nil)

		_, err = server.Write([]byte("answer"))
		must(t, errors.Join(err, server.Close()))
		wantStream(t, client, []byte("answer"))
	})
}

func TestCallsAfterClose(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		client, server := pair(t, listen(t))
		must(t, client.SetDeadline(time.Unix(1, 0)))
		must(t, client.Close())
		_, err := client.Read(make([]byte, 1))
		wantOpError(t, err, "read", net.ErrClosed)
		_, err = client.Write(nil)
		wantOpError(t, err, "write", net.ErrClosed)
		wantOpError(t, client.SetDeadline(time.Time{}), "set", net.ErrClosed)
		wantOpError(t, closeWrite(client), "close", net.ErrClosed)
		wantOpError(t, client.Close(), "close", net.ErrClosed)

		wantStream(t, server, nil)
		_, err = server.Write(pattern(2 << 20))
		wantOpError(t, err, "write", syscall.EPIPE)
	})
}

func TestPeersCloseEndsABlockedWrite(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		client, server := pair(t, listen(t))
		data := pattern(4 << 20)
		writeUntilBlocked(t, client, data)
		written := make(chan error, 1)
		go func() {
			_, err := client.Write(data)
			written <- err
		}()
		must(t, server.Close())
		wantOpError(t, <-written, "write", syscall.EPIPE)
	})
}

func TestWriteCloseExit(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		c, process := dialProcess(t, "farewell")
		if !jobs.Emulated() { // where the transfer takes longer than Close waits
			process.Output()
		}
		wantStream(t, c, pattern(farewellLen))
	})
}

func TestDeadPeerResets(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		c, process := dialProcess(t, "echo")
		process.Signal(os.Kill)
		_, err := c.Read(make([]byte, 1))
		wantOpError(t, err, "read", syscall.ECONNRESET)
		_, err = c.Write([]byte("anyone?"))
		wantOpError(t, err, "write", syscall.EPIPE)
		wantOpError(t, closeWrite(c), "close", syscall.EPIPE)
	})
}
