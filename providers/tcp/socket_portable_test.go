package tcp

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// watchedConn notes the size of the buffer that it was last read into.
type watchedConn struct {
	net.Conn
	sizes chan int
}

func (c watchedConn) Read(b []byte) (int, error) {
	c.sizes <- len(b)
	return c.Conn.Read(b)
}

func TestAnIdleRelayHoldsNoLargeBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn, rs := watchedConn{near, make(chan int, 100)}, relays{wake: func() {}}
		r := rs.adopt(conn)
		_ = r.start(nil)
		defer r.close()
		held := func() (size int) {
			for synctest.Wait(); len(conn.sizes) > 0; {
				size = <-conn.sizes
			}
			return size
		}
		for range 2 {
			go func() { _, _ = far.Write(make([]byte, idleReadSize)) }()
			synctest.Wait()
			if n, err := r.recv(make([]byte, busyReadSize), nil); n != idleReadSize || err != nil {
				t.Fatalf("received %d bytes, %v", n, err)
			}
			if size := held(); size != busyReadSize {
				t.Errorf("after a full read it reads into %d bytes", size)
			}
			time.Sleep(time.Minute)
			if size := held(); size != idleReadSize {
				t.Errorf("a minute later it has not gone back to its small buffer: %d", size)
			}
		}
	})
}
