package fabric

import (
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
)

// The attributes' doc comments state these.
const (
	defaultCQSize        = 16384
	defaultEQSize        = 1024
	defaultPeerTimeout   = 10 * time.Second
	handshakeTimeouts    = 6 // HandshakeTimeout, in PeerTimeouts
	defaultTxDepth       = 4096
	defaultRxDepth       = 1 << 20
	defaultPeerBytes     = 4 << 20
	defaultPeerEnvelopes = 4096
	defaultMaxKeptBytes  = 1 << 30
	defaultMaxPeers      = 65536
	defaultMaxHandshakes = 1024
	defaultBacklog       = 4096
	// longestTimeout stands for any longer one, so that sums of timeouts cannot overflow.
	longestTimeout = 10 * 365 * 24 * time.Hour
)

func orDefault[T int | time.Duration](value, fallback T) T {
	if value == 0 {
		return fallback
	}
	return value
}

// limit is an attribute by its name.
type limit struct {
	name  string
	value int
}

func timeLimit(name string, d time.Duration) limit { return limit{name, int(d >> 63)} }

func notNegative(limits ...limit) error {
	for _, l := range limits {
		if l.value < 0 {
			return fault.Invalid("%s is negative; zero gives the default", l.name)
		}
	}
	return nil
}
