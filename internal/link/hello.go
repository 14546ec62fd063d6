package link

import (
	"encoding/binary"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/names"
)

// Version is that of the frames and of Hello. Every handshake carries it, in a place that is the same
// in all versions.
const Version = 1

// MaxPrivateData is the most that a Hello carries for the user, and the longest Reason.
const MaxPrivateData = 256

// MaxHelloLen is the length of the longest encoded Hello.
const MaxHelloLen = helloFixedLen + names.MaxLen + 2*MaxPrivateData

// Hello is one half of a handshake.
type Hello struct {
	Type driver.EndpointType
	// ID is random for each RDM endpoint, since names collide behind NAT and outlive a restart.
	ID uint64
	// Conn is random for each dial. Replaces is the Conn that the dialler last gave up on.
	Conn, Replaces uint64
	// Name is the sender's, canonical. On MSG the engine leaves it empty, and the receiving link
	// fills it in with whatever names the other end best.
	Name string
	// Data is a MSG user's private data.
	Data []byte
	// Reason says why the library refused a dial.
	Reason string

	Seen // not sent
}

// Seen is what the receiving link knows about a handshake.
type Seen struct {
	// Local names this end of a MSG connection.
	Local string
	// Alias is a second name that reaches an RDM dialler from here, or "".
	Alias string
	// Verified says that the dialler is where its Name says, so no other live endpoint has that name.
	Verified bool
	// Foreign says that the peer is C libfabric. Its ID is its process id.
	Foreign bool
	// Yields says that if dials have crossed, the Foreign dialler's is the one to be refused.
	Yields bool
	// Via tells apart the connections that a Foreign peer takes to lead to different endpoints.
	Via string
}

const helloFixedLen = 32

// Append encodes h.
func (h Hello) Append(b []byte) []byte {
	reason := h.Reason[:min(len(h.Reason), MaxPrivateData)]
	b = binary.LittleEndian.AppendUint16(b, Version)
	b = append(b, byte(h.Type), byte(len(h.Name)))
	b = binary.LittleEndian.AppendUint16(b, uint16(len(h.Data)))
	b = binary.LittleEndian.AppendUint16(b, uint16(len(reason)))
	b = binary.LittleEndian.AppendUint64(b, h.ID)
	b = binary.LittleEndian.AppendUint64(b, h.Conn)
	b = binary.LittleEndian.AppendUint64(b, h.Replaces)
	return append(append(append(b, h.Name...), h.Data...), reason...)
}

// ParseHello decodes what Append wrote, and ignores padding after it. It keeps none of b.
func ParseHello(b []byte) (Hello, error) {
	if len(b) >= 2 {
		if v := binary.LittleEndian.Uint16(b); v != Version {
			return Hello{}, VersionMismatch(uint32(v))
		}
	}
	if len(b) < helloFixedLen {
		return Hello{}, Violation("a handshake of %d bytes is too short", len(b))
	}
	h := Hello{
		Type: driver.EndpointType(b[2]), ID: binary.LittleEndian.Uint64(b[8:]),
		Conn: binary.LittleEndian.Uint64(b[16:]), Replaces: binary.LittleEndian.Uint64(b[24:]),
	}
	name, data, reason := int(b[3]), int(binary.LittleEndian.Uint16(b[4:])), int(binary.LittleEndian.Uint16(b[6:]))
	b = b[helloFixedLen:]
	if h.Type > driver.MSG || name > names.MaxLen || max(data, reason) > MaxPrivateData || name+data+reason > len(b) {
		return Hello{}, Violation("the handshake is malformed")
	}
	h.Name = fault.Text(string(b[:name]))
	h.Data = append([]byte(nil), b[name:name+data]...)
	h.Reason = fault.Text(string(b[name+data:][:reason]))
	return h, nil
}

// VersionMismatch reports a peer that speaks another version.
func VersionMismatch(theirs uint32) error {
	return fault.New(fault.ErrUnsupported,
		"the peer speaks gofabric protocol version %d and this build speaks version %d; upgrade the older one", theirs, Version)
}

// Refusal returns the error of a dial that was answered with the rejection h.
func Refusal(h Hello) error {
	if h.Reason == "" {
		return fault.ErrRejected
	}
	return fault.New(fault.ErrRejected, "%s", h.Reason)
}

// Mismatch returns the reason to refuse h at a listener of type t, or "".
func Mismatch(h Hello, t driver.EndpointType) string {
	switch {
	case h.Type == t:
		return ""
	case t == driver.MSG:
		return "an RDM endpoint dialled a MSG listener; both ends need the same endpoint type"
	}
	return "a MSG endpoint dialled an RDM endpoint; both ends need the same endpoint type"
}
