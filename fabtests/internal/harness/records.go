package harness

import (
	"bytes"
	"encoding/binary"
	"io"
	"regexp"
	"strconv"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// The records that the two ends exchange outside the timed loops. Fields in host order are C's choice.
const (
	maxControl     = 1024 // the longest control message or name
	rawRemoteLen   = 24   // base, length and key, in host order
	countRecordLen = 10   // decimal digits, padded with NULs
	rawIPv4Len     = 16

	// The address formats of fi_pingpong's name record.
	formatIPv4   = 2
	formatIPv6   = 3
	formatString = 9
)

// speaksC reports whether the peer may be a C program, which needs names and keys in C's forms.
func speaksC(info fabric.Info) bool {
	return info.Provider == "tcp" || info.Provider == "auto" || info.Provider == "udp"
}

func badRecord(format string, args ...any) error {
	return cli.Fail(cli.StatusBadMessage, "%w: "+format, append([]any{errUnexpected}, args...)...)
}

// untilNUL returns the text at the start of a buffer.
func untilNUL(b []byte) []byte {
	text, _, _ := bytes.Cut(b, []byte{0})
	return text
}

// encodeName gives a socket address for a peer that may be C, and otherwise text that ends in NUL.
func encodeName(info fabric.Info, name string) ([]byte, error) {
	if speaksC(info) {
		return info.RawName(name)
	}
	return append([]byte(name), 0), nil
}

var textName = regexp.MustCompile(`^[a-z][!-~]*://`)

// decodeName reads either form, and ignores what follows it. No socket address starts with a letter.
func decodeName(info fabric.Info, b []byte) (string, error) {
	if textName.Match(b) {
		return string(untilNUL(b)), nil
	}
	name, err := info.ParseName(b)
	if err != nil {
		return "", badRecord("it is not a name on %s: %w", info.Provider, err)
	}
	return name, nil
}

// encodeNameRecord is fi_pingpong's form: a big-endian length, the address format, and the name.
func encodeNameRecord(info fabric.Info, name string) ([]byte, error) {
	raw, err := encodeName(info, name)
	format := uint32(formatString)
	if speaksC(info) {
		if format = formatIPv6; len(raw) == rawIPv4Len {
			format = formatIPv4
		}
	}
	record := binary.BigEndian.AppendUint32(nil, uint32(len(raw)))
	return append(binary.NativeEndian.AppendUint32(record, format), raw...), err
}

func readNameRecord(info fabric.Info, r io.Reader) (string, error) {
	var header [8]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return "", err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxControl {
		return "", badRecord("a name of %d bytes", size)
	}
	raw := make([]byte, size)
	if _, err := io.ReadFull(r, raw); err != nil {
		return "", err
	}
	return decodeName(info, raw)
}

func encodeRemote(info fabric.Info, r fabric.Remote) ([]byte, error) {
	if !speaksC(info) {
		return appendWholeRemote(nil, r)
	}
	return binary.Append(nil, binary.NativeEndian, [...]uint64{r.Base, r.Len, r.Key})
}

// appendWholeRemote adds what C's form lacks, and a write to device memory or a neighbour's direct access needs.
// A C peer ignores it.
func appendWholeRemote(record []byte, r fabric.Remote) ([]byte, error) {
	text, err := r.MarshalText()
	return append(append(record, text...), 0), err
}

func decodeRemote(info fabric.Info, b []byte) (r fabric.Remote, err error) {
	switch {
	case !speaksC(info):
		err = r.UnmarshalText(untilNUL(b))
	case len(b) < rawRemoteLen:
		err = io.ErrUnexpectedEOF
	case r.UnmarshalText(untilNUL(b[rawRemoteLen:])) != nil: // C leaves the length uninitialised
		r = fabric.Remote{Base: binary.NativeEndian.Uint64(b), Key: binary.NativeEndian.Uint64(b[16:])}
	}
	if err != nil {
		return r, badRecord("it is not a region's key: %w", err)
	}
	return r, nil
}

func padded(b []byte, size int) []byte { return append(b, make([]byte, max(0, size-len(b)))...) }

func encodeCount(n int) []byte { return padded(strconv.AppendInt(nil, int64(n), 10), countRecordLen) }

func decodeCount(b []byte) (int, error) {
	n, err := strconv.ParseUint(string(untilNUL(b)), 10, 31)
	if err != nil {
		return 0, badRecord("%q is not a count", b)
	}
	return int(n), nil
}
