package wire

import (
	"strings"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Token names a session. It is random, and known to the session's two ends alone.
type Token [16]byte

// Verb is what a Hello asks or answers.
type Verb uint8

// The dialler asks with one of the first four, and the acceptor answers with one of the rest.
const (
	Open   Verb = iota + 1 // a new session
	Resume                 // a session that it opened, and that has lost its link
	Rejoin                 // one that it accepted
	Join                   // a further link for a session; Token proves that session, and Generation is the link's purpose
	Accept
	Refuse // for good; Text is the reason
	Retry  // not now; Text is the reason
)

// Hello is the first frame each way on a link between RDM endpoints.
type Hello struct {
	Verb Verb
	// ID is random for each endpoint, since names collide behind NAT and outlive a restart.
	ID    uint64
	Token Token
	// Replaces is the session that the dialler last gave up on.
	Replaces Token
	// Generation rises with each link that a session is offered, and Received counts the bytes of its stream
	// that the sender has.
	Generation, Received uint64
	// Text is the sender's canonical name, or a reason.
	Text string
	// Paths are the sender's other names, in an Open and its answer.
	Paths []string
}

const (
	helloLen = 64
	// maxHelloText has room for a name and its paths, each on a line.
	maxHelloText = 2048
)

// Append encodes h as a frame.
func (h Hello) Append(b []byte) []byte {
	text := strings.ReplaceAll(Shorten(h.Text, MaxPrivateData), "\n", " ")
	for _, path := range h.Paths {
		if len(text)+len(path) < maxHelloText {
			text += "\n" + path
		}
	}
	header := Header{Kind: hello, Len: helloLen + len(text), Size: uint64(helloLen + len(text))}
	b = header.Append(b)
	for _, word := range [...]uint64{uint64(h.Verb), h.ID, h.Generation, h.Received} {
		b = le.AppendUint64(b, word)
	}
	return append(append(append(b, h.Token[:]...), h.Replaces[:]...), text...)
}

// ParseHello decodes the frame at the start of b, and returns its length, or 0 if b holds only part of it.
func ParseHello(b []byte) (h Hello, n int, err error) {
	var header Header
	body, n, err := header.Decode(b)
	if n == 0 {
		return h, 0, err
	}
	if header.Kind != hello || len(body) < helloLen || len(body) > helloLen+maxHelloText {
		return h, 0, Violation("its first frame is no hello")
	}
	lines := strings.Split(string(body[helloLen:]), "\n")
	for _, path := range lines[1:] {
		h.Paths = append(h.Paths, fault.Text(path))
	}
	return Hello{
		Verb: Verb(body[0]), ID: le.Uint64(body[8:]), Generation: le.Uint64(body[16:]), Received: le.Uint64(body[24:]),
		Token: Token(body[32:]), Replaces: Token(body[48:]), Text: fault.Text(Shorten(lines[0], MaxPrivateData)), Paths: h.Paths,
	}, n, nil
}
