package packet

import (
	"bytes"
	"errors"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/wire"
)

// A handshake travels in rdma_cm's private data, so that a listener needs no queue pair, and so no
// domain, until it accepts. InfiniBand and RoCE leave this much room, and iWARP more.
const (
	RequestRoom = 56
	AnswerRoom  = 148 // that of a rejection; an acceptance has 196
	// MaxPrivateData is what a request leaves to the user.
	MaxPrivateData = RequestRoom - fixedLen

	magic    = "gf"
	fixedLen = len(magic) + wire.HandshakeLen
)

// ErrStranger says that private data is not gofabric's.
var ErrStranger = errors.New("the peer is not a gofabric verbs endpoint")

// EncodeHandshake returns h in at most room bytes. It shortens a Reason that does not fit.
func EncodeHandshake(h wire.Handshake, room int) ([]byte, error) {
	if room -= fixedLen; len(h.Data) > room {
		return nil, fault.Invalid("%d bytes of private data exceed the %d that fit", len(h.Data), room)
	}
	h.Reason = wire.Shorten(h.Reason, room)
	return h.Append([]byte(magic)), nil
}

// DecodeHandshake is the inverse of EncodeHandshake, and ignores padding.
func DecodeHandshake(b []byte) (wire.Handshake, error) {
	b, ours := bytes.CutPrefix(b, []byte(magic))
	if !ours {
		return wire.Handshake{}, ErrStranger
	}
	return wire.ParseHandshake(b)
}
