package fabric

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

// Remote is a peer's handle on a [Region]. Whoever has it has the access that it allows, so treat it as a
// secret. Send it marshalled, as binary or as text (and so as JSON): one built from Key and Base alone is
// for tcp and for C peers.
type Remote struct {
	// Key is the region's key. Base is the address of its first byte as the target counts, which is zero
	// unless a C provider says otherwise. Len is its length, or zero if that is unknown.
	Key, Base, Len uint64

	handle, addr uint64
	access       driver.Access
}

// The binary form is a version, the access bits, and then Key, Base, Len, handle and addr, little-endian.
// The text form is that in hexadecimal.
const (
	remoteVersion = 1
	remoteLen     = 2 + 5*8
)

// MarshalBinary implements [encoding.BinaryMarshaler]. The form is the same on every architecture.
func (r Remote) MarshalBinary() ([]byte, error) {
	b := append(make([]byte, 0, remoteLen), remoteVersion, byte(r.access))
	for _, word := range r.words() {
		b = binary.LittleEndian.AppendUint64(b, *word)
	}
	return b, nil
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler]. It leaves r alone if it fails.
func (r *Remote) UnmarshalBinary(b []byte) error {
	if len(b) > 0 && b[0] != remoteVersion {
		return fault.Invalid("the Remote has format version %d, and this build reads version %d", b[0], remoteVersion)
	}
	if len(b) != remoteLen {
		return fault.Invalid("a marshalled Remote has %d bytes, not %d", remoteLen, len(b))
	}
	r.access = driver.Access(b[1])
	for i, word := range r.words() {
		*word = binary.LittleEndian.Uint64(b[2+8*i:])
	}
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (r Remote) MarshalText() ([]byte, error) {
	b, err := r.MarshalBinary()
	return hex.AppendEncode(nil, b), err
}

// UnmarshalText implements [encoding.TextUnmarshaler]. It ignores letter case, and spaces around the text.
func (r *Remote) UnmarshalText(text []byte) error {
	b, err := hex.AppendDecode(nil, bytes.TrimSpace(text))
	if err != nil {
		return fault.Invalid("the text is not a marshalled Remote: %w", err)
	}
	return r.UnmarshalBinary(b)
}

// Equal reports whether r == other, for comparison libraries that cannot see inside a Remote.
func (r Remote) Equal(other Remote) bool { return r == other }

func (r *Remote) words() [5]*uint64 { return [...]*uint64{&r.Key, &r.Base, &r.Len, &r.handle, &r.addr} }

func (r *Remote) inner() driver.Remote {
	return driver.Remote{Key: r.Key, Base: r.Base, Len: r.Len, Handle: r.handle, Addr: r.addr, Access: r.access}
}

func publicRemote(r driver.Remote) Remote {
	return Remote{Key: r.Key, Base: r.Base, Len: r.Len, handle: r.Handle, addr: r.Addr, access: r.Access}
}
