package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"strings"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/names"
)

// Scheme starts the names of verbs endpoints.
const Scheme = "verbs"

// A Hello travels in rdma_cm's private data, so that a listener needs no queue pair, and so no
// domain, until it accepts. InfiniBand and RoCE leave this much room, and iWARP more.
const (
	RequestRoom = 56
	AnswerRoom  = 148 // that of a rejection; an acceptance has 196
	// MaxPrivateData is what a request leaves to the user.
	MaxPrivateData = RequestRoom - helloFixedLen
)

// The encoding is
//
//	0 magic, 2 link.Version, 4 endpoint type, 5 parts, 6 length of the tail, 7 zero
//
// and then, as the parts say: ID, Conn and Replaces; an IPv6 or mapped IPv4 address and a port; and
// the tail, which is Data or Reason.
const (
	magic         = "gf"
	helloFixedLen = 8
	idsLen        = 24
	nameLen       = 18
)

const (
	hasIDs = 1 << iota
	hasName
	hasReason
)

// ErrStranger says that private data is not gofabric's.
var ErrStranger = errors.New("the peer is not a gofabric verbs endpoint")

// EncodeHello returns h in at most room bytes. It shortens a Reason that does not fit.
func EncodeHello(h link.Hello, room int) ([]byte, error) {
	le := binary.LittleEndian
	b := append(le.AppendUint16([]byte(magic), link.Version), byte(h.Type), 0, 0, 0)
	if h.Type == driver.RDM {
		b[5] |= hasIDs
		b = le.AppendUint64(le.AppendUint64(le.AppendUint64(b, h.ID), h.Conn), h.Replaces)
	}
	if h.Name != "" {
		a, err := names.Parse(Scheme, h.Name)
		if err != nil {
			return nil, err
		}
		b[5] |= hasName
		ip := a.Addr().As16()
		b = le.AppendUint16(append(b, ip[:]...), a.Port())
	}
	tail := h.Data
	if h.Reason != "" {
		b[5] |= hasReason
		tail = []byte(strings.ToValidUTF8(h.Reason[:min(len(h.Reason), room-len(b))], ""))
	}
	if len(tail) > room-len(b) {
		return nil, fault.Invalid("%d bytes of private data exceed the %d that fit", len(tail), room-len(b))
	}
	b[6] = byte(len(tail))
	return append(b, tail...), nil
}

// DecodeHello is the inverse of EncodeHello, and ignores padding.
func DecodeHello(b []byte) (link.Hello, error) {
	le := binary.LittleEndian
	if len(b) < helloFixedLen || string(b[:len(magic)]) != magic {
		return link.Hello{}, ErrStranger
	}
	if v := le.Uint16(b[2:]); v != link.Version {
		return link.Hello{}, link.VersionMismatch(uint32(v))
	}
	h, parts, tail := link.Hello{Type: driver.EndpointType(b[4])}, b[5], int(b[6])
	b = b[helloFixedLen:]
	need := tail
	if parts&hasIDs != 0 {
		need += idsLen
	}
	if parts&hasName != 0 {
		need += nameLen
	}
	if h.Type > driver.MSG || need > len(b) {
		return link.Hello{}, link.Violation("the handshake is malformed")
	}
	if parts&hasIDs != 0 {
		h.ID, h.Conn, h.Replaces, b = le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:]), b[idsLen:]
	}
	if parts&hasName != 0 {
		h.Name = names.Format(Scheme, netip.AddrPortFrom(netip.AddrFrom16([16]byte(b)), le.Uint16(b[16:])))
		b = b[nameLen:]
	}
	if parts&hasReason != 0 {
		h.Reason = fault.Text(string(b[:tail]))
	} else if tail > 0 {
		h.Data = bytes.Clone(b[:tail])
	}
	return h, nil
}
