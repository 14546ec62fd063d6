//go:build linux

package shm

import (
	"fmt"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
)

// request is a dial that waits for its answer.
type request struct {
	meeting  meeting
	greeting greeting
	fds      descriptors
}

func (r *request) Hello() link.Hello { return r.greeting.hello }
func (r *request) Peer() string      { return r.greeting.hello.Name }
func (r *request) Data() []byte      { return r.greeting.hello.Data }

func (r *request) Reject(data []byte) error { return r.reject(link.Hello{Data: data}) }
func (r *request) Refuse(reason string)     { _ = r.reject(link.Hello{Reason: reason}) }

func (r *request) reject(h link.Hello) error {
	defer r.release()
	h.Type = r.greeting.hello.Type
	return unanswerable(r.meeting.say(greeting{verb: verbReject, hello: h}))
}

func (r *request) Accept(to link.Transport, h link.Hello) (link.Link, error) {
	c, err := r.prepare(to)
	if err != nil {
		err = fault.Remedy(err)
		r.Refuse(fmt.Sprint("the listener could not set up the connection: ", err))
		return nil, err
	}
	defer r.release()
	if err := c.greet(r.meeting, verbAccept, h); err != nil {
		c.release()
		return nil, unanswerable(err)
	}
	return c, nil
}

func (r *request) prepare(to link.Transport) (*conn, error) {
	t, ok := to.(*transport)
	if !ok {
		return nil, fault.Invalid("the request came to an shm listener, and the domain is of another provider")
	}
	c, err := t.newConn(r.meeting)
	if err != nil {
		return nil, err
	}
	if c.segment, err = mapFromPeer(r.fds[segmentAt], segmentLen); err == nil {
		err = c.join(1, r.greeting, r.fds)
	}
	if err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func (r *request) release() {
	r.fds.close()
	r.fds = nil
	_ = r.meeting.Close()
}

func unanswerable(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.ErrUnreachable, "the dialler cannot be answered; it may have given up: %w", err)
}
