//go:build ofi && linux && cgo

package ofi

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"net/netip"
	"strconv"
	"strings"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

// nameForm is how a provider of C addresses its endpoints.
type nameForm uint8

const (
	// socketForm is a sockaddr, as in "ofi://10.0.0.7:4000".
	socketForm nameForm = iota
	// wordForm is the name of a shared memory object, as in "ofi://cache" or "ofi://127.0.0.1:4000".
	wordForm
	// opaqueForm is whatever else fi_getname gives, as in "ofi://0xfe80...".
	opaqueForm
)

const (
	prefix    = scheme + "://"
	hexPrefix = "0x"
	// wordPrefix makes C take a word as it is. It is what C makes of a node and a service.
	wordPrefix = "fi_ns://"
)

func variantOf(info driver.Info) string { return strings.TrimPrefix(info.Provider, scheme+":") }

func formOf(info driver.Info) nameForm {
	if isLocal(variantOf(info)) {
		return wordForm
	}
	if _, err := netaddr.Parse(scheme, info.Source); err == nil && !traitsOf(variantOf(info)).opaque {
		return socketForm
	}
	return opaqueForm
}

// toRaw turns a canonical name into what C takes.
func (f nameForm) toRaw(name string) ([]byte, error) {
	if f == socketForm {
		return netaddr.Raw(scheme, name)
	}
	rest, err := netaddr.Strip(scheme, name)
	if err != nil {
		return nil, err
	}
	if f == wordForm {
		return []byte(wordPrefix + rest + "\x00"), checkWord(rest)
	}
	digits, ok := strings.CutPrefix(strings.ToLower(rest), hexPrefix)
	raw, err := hex.DecodeString(digits)
	if !ok || err != nil || len(raw) == 0 || len(name) > netaddr.MaxLen {
		return nil, fault.Invalid("%q is no name of this provider, whose names look like %s0x1f2e; use the peer's Name", name, prefix)
	}
	return raw, nil
}

func isHex(name string) bool {
	_, rest := netaddr.Split(name)
	return strings.HasPrefix(strings.ToLower(rest), hexPrefix)
}

// fromRaw is the inverse of toRaw.
func (f nameForm) fromRaw(raw []byte) (string, error) {
	switch f {
	case socketForm:
		return netaddr.FromRaw(scheme, raw)
	case wordForm:
		text, _, _ := bytes.Cut(raw, []byte{0})
		_, word := netaddr.Split(string(text))
		return prefix + word, checkWord(word)
	case opaqueForm:
	}
	if len(raw) == 0 {
		return "", fault.Invalid("the raw name is empty")
	}
	return prefix + hexPrefix + hex.EncodeToString(raw), nil
}

func checkWord(word string) error {
	unfit := func(r rune) bool { return r <= ' ' || r > '~' || r == '/' }
	if strings.Trim(word, ".") == "" || len(prefix+word) > netaddr.MaxLen || strings.ContainsFunc(word, unfit) {
		return fault.Invalid("%q cannot name shared memory: it takes 1 to %d printable ASCII characters, without spaces or slashes",
			word, netaddr.MaxLen-len(prefix))
	}
	return nil
}

// localWord resolves a name on this host. Its interfaces' addresses all stand for 127.0.0.1. The word is empty
// if the name leaves the port open.
func localWord(ctx context.Context, name string) (string, error) {
	if got, rest := netaddr.Split(name); got == "fi_ns" || got == "fi_shm" {
		return rest, checkWord(rest)
	}
	rest, err := netaddr.Strip(scheme, name)
	if err != nil || rest == "" {
		return "", err
	}
	if !namesHost(rest) {
		return rest, checkWord(rest)
	}
	a, err := netaddr.Source(ctx, scheme, rest)
	switch {
	case err != nil:
		return "", err
	case !onThisHost(a.Addr()):
		return "", fault.Invalid("%q is not on this host, and shared memory reaches no other", name)
	case a.Port() == 0:
		return "", nil
	case a.Addr().Is4() && a.Addr().IsLoopback():
		return a.String(), nil
	}
	return "127.0.0.1:" + strconv.Itoa(int(a.Port())), nil
}

// namesHost tells "host:port" and addresses from words, such as the "pid:uid:index" of a C program.
func namesHost(s string) bool {
	_, err := netip.ParseAddr(s)
	return err == nil || s[0] == '[' || strings.Count(s, ":") == 1 || strings.EqualFold(s, "localhost")
}

// randomWord is a host:port like any other, but from all of the loopback network, so that it never recurs.
func randomWord() string {
	var b [5]byte
	_, _ = rand.Read(b[:]) // it never fails
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, b[0], b[1], b[2]}), 1<<15|uint16(b[3])<<8|uint16(b[4])).String()
}
