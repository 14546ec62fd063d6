// Package cwire is the bytes of C libfabric's tcp protocol, and what Go peers add in its spare ones.
//
// A connection starts with one control message each way: 32 bytes, and up to 256 of private data. A Go peer fills in
// bytes that C sends as zeros and ignores. Numbers are little-endian unless marked.
//
//	 0  1 byte   3, the version of C's protocol
//	 1  1        0 request, 1 accept, 6 reject
//	 2  2        the length of the private data, big-endian
//	 4  4        Go: the version of gofabric's protocol
//	 8  8        Go: "gofabric"
//	16  8        Go: Features
//	24  8        1, in the sender's byte order
//
// On MSG the private data is the user's. On RDM it is C's eight bytes: version 0, no features, and then the dialler's
// listening port and a process id, both big-endian. A Go peer adds its own end of the connection, as 16 bytes of
// address and a big-endian port. If both messages say "gofabric", the frames are those of package wire, and else C's.
package cwire

import (
	"encoding/binary"
	"io"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/wire"
)

// Version is that of C's protocol, in control messages and frames alike.
const Version = 3

// Type is the purpose of a control message.
type Type uint8

// A connection starts with a request, and an accept or a reject.
const (
	Request Type = 0
	Accept  Type = 1
	Reject  Type = 6
)

// Features are the bits that a Go peer sets.
type Features uint64

// The features.
const (
	RDM      Features = 1 << iota // the private data is an RDM handshake
	Wildcard                      // the sender listens on all its addresses
	Reason                        // a reject's private data is the library's text, not the user's bytes
)

// MaxData is the most private data in a control message.
const MaxData = 256

const (
	controlLen = 32
	magic      = "gofabric"
)

// Control is one message of the handshake.
type Control struct {
	Type Type
	// Native says that a Go peer sent it. Then GoVersion and Features mean something.
	Native    bool
	GoVersion uint32
	Features  Features
	// BigEndian says that a C peer's frames are.
	BigEndian bool
	Data      []byte
}

// Bytes returns c as a Go peer sends it. It must go out in one write, since C does not reassemble.
func (c Control) Bytes() []byte {
	b := make([]byte, controlLen, controlLen+len(c.Data))
	b[0], b[1] = Version, byte(c.Type)
	binary.BigEndian.PutUint16(b[2:], uint16(len(c.Data)))
	if c.Native {
		binary.LittleEndian.PutUint32(b[4:], wire.Version)
		copy(b[8:], magic)
		binary.LittleEndian.PutUint64(b[16:], uint64(c.Features))
	}
	binary.LittleEndian.PutUint64(b[24:], 1)
	return append(b, c.Data...)
}

// VersionError is the first byte of what is not this protocol, or not this version of it.
type VersionError byte

func (e VersionError) Error() string {
	return fault.New(fault.ErrUnsupported, "the peer is no libfabric tcp endpoint, or speaks version %d of its protocol and not version %d",
		byte(e), Version).Error()
}

func (VersionError) Unwrap() error { return fault.ErrUnsupported }

// ReadControl reads one message and not a byte more, since frames may follow at once.
func ReadControl(r io.Reader) (Control, error) {
	b := make([]byte, controlLen)
	n, err := io.ReadAtLeast(r, b, 1)
	if err != nil {
		return Control{}, err
	}
	if b[0] != Version {
		return Control{}, VersionError(b[0])
	}
	if _, err := io.ReadFull(r, b[n:]); err != nil {
		return Control{}, err
	}
	c := Control{Type: Type(b[1]), Native: string(b[8:16]) == magic, BigEndian: binary.LittleEndian.Uint64(b[24:]) != 1}
	if c.Native {
		c.GoVersion, c.Features = binary.LittleEndian.Uint32(b[4:]), Features(binary.LittleEndian.Uint64(b[16:]))
	}
	size := binary.BigEndian.Uint16(b[2:])
	if size > MaxData {
		return c, wire.Violation("its handshake has %d bytes of private data, and the limit is %d", size, MaxData)
	}
	if size > 0 {
		c.Data = make([]byte, size)
		_, err = io.ReadFull(r, c.Data)
	}
	return c, err
}
