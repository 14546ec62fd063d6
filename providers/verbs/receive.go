//go:build verbs && cgo && linux

package verbs

import (
	"encoding/binary"

	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
)

// receiver is the half of a link that presents the stream. It is done with each packet at once, so a
// receive buffer never waits for the program or for a peer.
type receiver struct {
	inbox    *inbox
	heard    bool
	peerSalt uint64
	owed     int // credits, for the next packet's header
}

func (c *conn) receive(b []byte) error {
	h, body, err := packet.Decode(b)
	switch {
	case err != nil:
		return err
	case c.heard == (h.Kind == packet.Greeting), c.heard && !c.greeted:
		return wire.Violation("a packet of kind %d is out of place", h.Kind)
	}
	c.credits += int(h.Credits)
	if c.transport.sharedQueue != nil {
		c.owed++
	}
	switch h.Kind {
	case packet.Greeting:
		c.heard, c.peerSalt = true, binary.LittleEndian.Uint64(body)
	case packet.Data:
		c.deaf = !c.sink.Deliver(body)
	case packet.Control:
	}
	return nil
}

// restock posts a link's own buffers again, and only then owes the credits for them.
func (c *conn) restock() {
	if n := len(c.inbox.spent); c.transport.sharedQueue == nil && (n >= c.transport.recvDepth/4 || n > 0 && !c.greeted) {
		if err := c.inbox.repost(); err != nil {
			c.fail(err)
		}
		c.owed += n
	}
}
