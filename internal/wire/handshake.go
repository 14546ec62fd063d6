package wire

import (
	"bytes"
	"strings"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

// Version covers all that Go peers exchange, on every provider. Each handshake carries it, in a place that is the
// same in all versions.
const Version = 2

const (
	// MaxPrivateData is the most that a Handshake carries for the user, and the longest Reason.
	MaxPrivateData = 256
	// HandshakeLen is the length of an encoded Handshake without its Data or Reason.
	HandshakeLen = 6
)

// Handshake is what each end says as a link is made.
type Handshake struct {
	Type driver.EndpointType
	// Data is a MSG user's private data.
	Data []byte
	// Reason says why the library refused a dial. It stands in place of Data.
	Reason string
}

// Append encodes h:
//
//	0 Version, 2 Type, 3 whether the rest is a Reason, 4 the length of the rest
func (h Handshake) Append(b []byte) []byte {
	rest, isReason := h.Data, byte(0)
	if h.Reason != "" {
		rest, isReason = []byte(Shorten(h.Reason, MaxPrivateData)), 1
	}
	b = append(le.AppendUint16(b, Version), byte(h.Type), isReason)
	return append(le.AppendUint16(b, uint16(len(rest))), rest...)
}

// ParseHandshake decodes what Append wrote, and ignores padding after it. It keeps none of b.
func ParseHandshake(b []byte) (Handshake, error) {
	if len(b) >= 2 && le.Uint16(b) != Version {
		return Handshake{}, VersionMismatch(uint32(le.Uint16(b)))
	}
	if len(b) < HandshakeLen {
		return Handshake{}, Violation("a handshake of %d bytes is too short", len(b))
	}
	h, n, rest := Handshake{Type: driver.EndpointType(b[2])}, int(le.Uint16(b[4:])), b[HandshakeLen:]
	switch {
	case h.Type > driver.MSG || n > min(MaxPrivateData, len(rest)):
		return Handshake{}, Violation("the handshake is malformed")
	case b[3] != 0:
		h.Reason = fault.Text(string(rest[:n]))
	case n > 0:
		h.Data = bytes.Clone(rest[:n])
	}
	return h, nil
}

// Shorten cuts a reason to at most n bytes.
func Shorten(reason string, n int) string {
	return strings.ToValidUTF8(reason[:min(len(reason), n)], "")
}

// VersionMismatch reports a peer that speaks another version.
func VersionMismatch(theirs uint32) error {
	return fault.New(fault.ErrUnsupported,
		"the peer speaks gofabric protocol version %d and this build speaks version %d; upgrade the older one", theirs, Version)
}

// Refusal returns the error of a dial that was answered with the rejection h.
func (h Handshake) Refusal() error {
	if h.Reason == "" {
		return fault.ErrRejected
	}
	return fault.New(fault.ErrRejected, "%s", h.Reason)
}

// Mismatch returns the reason to refuse h at a listener of type t, or "".
func (h Handshake) Mismatch(t driver.EndpointType) string {
	switch {
	case h.Type == t:
		return ""
	case t == driver.MSG:
		return "an RDM endpoint dialled a MSG listener; both ends need the same endpoint type"
	}
	return "a MSG endpoint dialled an RDM endpoint; both ends need the same endpoint type"
}
