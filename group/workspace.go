package group

import "github.com/go-ofi/gofabric/group/internal/raw"

// workspace is memory that is kept from one collective to the next, aligned for any [Number].
type workspace []uint64

func (w *workspace) bytes(n int) []byte {
	if words := (n + 7) / 8; len(*w) < words {
		*w = make([]uint64, words)
	}
	return raw.Bytes(*w)[:n]
}
