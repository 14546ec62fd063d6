package fabnet

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// A connection is a MSG endpoint, whose Dial and Accept both carry the greeting. The stream travels as plain
// messages of up to chunkSize bytes, and an empty one ends it. Each is charged against a window, which the
// reader refills with empty tagged messages whose tag is the amount.
//
// The window keeps all that was written inside the peer's credit, so it arrives whether or not the peer
// reads, as it would in a socket's buffer. That credit is four times the window, and grows with the round trip too.
const (
	magic    = "fabnet"
	version  = 1
	greeting = magic + string(rune(version))
	// A listener rejects with tryAgain where a kernel would drop a SYN.
	tryAgain = greeting + "again"

	chunkSize = 8 << 10
	window    = 1 << 20
	// On a long path a writer goes beyond the window, by up to what fastestPath holds, in bytes a second.
	maxWindow   = 32 << 20
	fastestPath = 2e9
	// leastCharge bounds the number of messages in a window.
	leastCharge = 128
	refillAt    = window / 8
)

func charge(messageLen int) int { return max(messageLen, leastCharge) }

// peerTimeout is as long as Go's TCP keepalive takes to give up. It makes the pings of an idle connection rare.
const peerTimeout = 150 * time.Second

func endpointAttr() fabric.EndpointAttr {
	// Twice the window leaves room for refills, and for credit that is on its way back.
	const messages = 2 * window / leastCharge
	return fabric.EndpointAttr{
		PeerTimeout: peerTimeout, HandshakeTimeout: peerTimeout, NoGather: true,
		TxDepth: messages, PeerEnvelopes: messages,
	}
}

// checkGreeting ignores what follows the version, since some providers pad private data.
func checkGreeting(data []byte) error {
	rest, ok := bytes.CutPrefix(data, []byte(magic))
	switch {
	case !ok || len(rest) == 0:
		return errors.New("the peer does not use package fabnet")
	case rest[0] != version:
		return fmt.Errorf("the peer speaks version %d of fabnet's protocol, and this build version %d", rest[0], version)
	}
	return nil
}
