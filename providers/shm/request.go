//go:build linux

package shm

import (
	"fmt"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

// request is a dial that waits for its answer.
type request struct {
	meeting  meeting
	greeting greeting
	fds      descriptors
	local    string
}

func (r *request) Handshake() link.Handshake {
	return link.Handshake{Handshake: r.greeting.Handshake, Local: r.local}
}

func (r *request) Peer() string { return r.greeting.diallerName() }
func (r *request) Data() []byte { return r.greeting.Data }

func (r *request) Reject(data []byte) error { return r.reject(wire.Handshake{Data: data}) }
func (r *request) Refuse(reason string)     { _ = r.reject(wire.Handshake{Reason: reason}) }

func (r *request) reject(h wire.Handshake) error {
	defer r.release()
	h.Type = r.greeting.Type
	return unanswerable(r.meeting.say(greeting{Handshake: h, verb: verbReject}))
}

func (r *request) Accept(to link.Transport, h wire.Handshake) (link.Link, error) {
	c, err := r.prepare(to)
	if err != nil {
		err = fault.Remedy(err)
		r.Refuse(fmt.Sprint("the listener could not set up the connection: ", err))
		return nil, err
	}
	defer r.release()
	if err := c.greet(r.meeting, greeting{Handshake: h, verb: verbAccept}); err != nil {
		c.release()
		return nil, unanswerable(err)
	}
	return c, nil
}

func (r *request) prepare(to link.Transport) (*conn, error) {
	t, ok := link.As[*transport](to)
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
