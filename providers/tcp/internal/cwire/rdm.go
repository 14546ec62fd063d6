package cwire

import (
	"bytes"
	"encoding/binary"
	"net/netip"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/wire"
)

// Greeting is the private data of an RDM handshake. C reads its first eight bytes, and ignores the rest.
type Greeting struct {
	Port uint16 // that the dialler listens on
	PID  uint32

	// Local is a Go peer's end of this connection, which shows whether addresses are translated.
	Local netip.AddrPort
}

const (
	greetingLen = 8
	localLen    = 18
)

// Bytes encodes g. It offers version 0, so that C never starts a rendezvous, and no features.
func (g Greeting) Bytes(native bool) []byte {
	b := binary.BigEndian.AppendUint16([]byte{0, 0}, g.Port)
	b = binary.BigEndian.AppendUint32(b, g.PID)
	if !native {
		return b
	}
	ip := g.Local.Addr().As16()
	return binary.BigEndian.AppendUint16(append(b, ip[:]...), g.Local.Port())
}

// ErrRxM reports the other protocol that C runs over tcp.
var ErrRxM = fault.New(fault.ErrUnsupported,
	`the peer uses C libfabric's "tcp;ofi_rxm", which is another protocol; it must use plain "tcp" ("net" in libfabric 1.17)`)

// IsRxMReject reports whether data is how that protocol turns this one away.
func IsRxMReject(data []byte) bool { return bytes.Equal(data, []byte{1, 1}) }

// ParseGreeting decodes the private data of c.
func ParseGreeting(c Control) (g Greeting, err error) {
	b := c.Data
	switch {
	case !c.Native && len(b) == 24 && bytes.HasPrefix(b, []byte{1, 2, 4, 3}):
		return g, ErrRxM
	case len(b) < greetingLen:
		return g, fault.New(fault.ErrUnsupported, "the peer is no RDM endpoint; both ends need the same endpoint type")
	}
	g.Port, g.PID = binary.BigEndian.Uint16(b[2:]), binary.BigEndian.Uint32(b[4:])
	if !c.Native {
		return g, nil
	}
	if b = b[greetingLen:]; len(b) < localLen {
		return g, wire.Violation("its handshake is too short")
	}
	g.Local = netip.AddrPortFrom(netip.AddrFrom16([16]byte(b)).Unmap(), binary.BigEndian.Uint16(b[16:]))
	return g, nil
}
