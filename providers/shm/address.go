//go:build linux

package shm

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

const maxWordLen = 80

// address is a word or a port. The zero value asks for any free port.
type address struct {
	word string
	port uint16
}

// String returns the canonical name.
func (a address) String() string {
	if a.word != "" {
		return providerName + "://" + a.word
	}
	return netaddr.Format(providerName, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), a.port))
}

// socketName is the same in every version, so that unlike ones meet and can say so.
func (a address) socketName() string {
	if a.word != "" {
		return socketPrefix + "name-" + a.word
	}
	return fmt.Sprintf("%sport-%d", socketPrefix, a.port)
}

// parseLocal reads a local name, in which the port is optional.
func parseLocal(ctx context.Context, name string) (address, error) {
	if a, isWord, err := parseWord(name); isWord {
		return a, err
	}
	rest, err := netaddr.Strip(providerName, name)
	if err != nil {
		return address{}, err
	}
	// A container's own name often has no address.
	host, port, _ := strings.Cut(rest, ":")
	if own, err := os.Hostname(); err == nil && strings.EqualFold(host, own) {
		rest = ":" + port
	}
	at, err := netaddr.Source(ctx, providerName, rest)
	switch {
	case err != nil && !strings.Contains(rest, ":"):
		return address{}, fmt.Errorf("%w; a name that is not a host's is written shm://NAME", err)
	case err != nil:
		return address{}, err
	case !onThisHost(at.Addr()):
		return address{}, fault.Invalid("%q is on another host, and shm reaches only this one; use tcp", name)
	}
	return address{port: at.Port()}, nil
}

// parsePeer reads a name to dial.
func parsePeer(ctx context.Context, name string) (address, error) {
	a, err := parseLocal(ctx, name)
	if err == nil && a == (address{}) {
		err = fault.Invalid("%q has no port; write host:port or shm://NAME, or use the peer's Name", name)
	}
	return a, err
}

// parseCanonical is parsePeer without any look-up.
func parseCanonical(name string) (address, error) {
	if a, isWord, err := parseWord(name); isWord {
		return a, err
	}
	at, err := netaddr.Parse(providerName, name)
	if err != nil || at.Port() == 0 || !at.Addr().IsLoopback() {
		return address{}, fault.Invalid("%q is not the name of an shm endpoint", name)
	}
	return address{port: at.Port()}, nil
}

// parseWord reads "shm://word", unless the word is plainly a host.
func parseWord(name string) (a address, isWord bool, err error) {
	scheme, word := netaddr.Split(name)
	word = strings.TrimSuffix(word, "/")
	if _, err := netip.ParseAddr(word); err == nil || scheme != providerName || word == "" ||
		strings.Contains(word, ":") || strings.EqualFold(word, "localhost") {
		return address{}, false, nil
	}
	if len(word) > maxWordLen || strings.ContainsFunc(word, notInWord) {
		return address{}, true, fault.Invalid("in %q, the name must be up to %d letters, digits, dots, dashes and underscores", name, maxWordLen)
	}
	return address{word: word}, true, nil
}

func notInWord(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
}

func onThisHost(ip netip.Addr) bool {
	if !ip.IsValid() || ip.IsUnspecified() || ip.IsLoopback() {
		return true
	}
	own, _ := netaddr.Local() // without the list, only the addresses above are known to be ours
	return own.Has(ip)
}
