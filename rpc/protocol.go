package rpc

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// Client and server are RDM endpoints. A message's tag has its kind in the top byte, and its call's id below.
//
//	client                server
//	hello          ──►              each with the greeting and its limits
//	               ◄──    hello
//	request        ──►
//	               ◄──    pull      where bulk goes by messages, any number of these three
//	data           ──►
//	               ◄──    push
//	cancel         ──►              if the caller gives up
//	               ◄──    reply, failure or refusal: exactly one, which frees the call's place
//
// Each end also keeps an untagged receive directed at the other, which fails when their session ends. A server
// that has shut down completes it with a farewell, which says that no call without an answer was run.
type kind uint8

const (
	kindHello kind = iota + 1
	kindRequest
	kindCancel
	kindReply
	kindFailure // the handler's Error
	kindRefusal // an Error, and no handler ran
	kindPull    // offset, length and the id for the data
	kindPush    // offset and bytes
	// kindQuery is a cancel of a request that was cut off, and may never arrive. The server says whether it runs.
	kindQuery
	kindRunning
	kindAbsent
	// kindData alone has the top bit, so that it passes the server's shared receives.
	kindData kind = 0x80
)

const (
	idBits = 56
	idMask = 1<<idBits - 1

	greeting     = "gofabric rpc 1\n"
	maxMethod    = math.MaxUint8
	maxHeader    = 2 << 10 // of a request, with the longest method and handles
	maxErrorText = 4 << 10
	pushChunk    = 256 << 10
	// shortMessage is the most that is copied and posted. A longer request is sent from the caller's memory.
	shortMessage = 4 << 10
	// longRequests is how many of those a client sends at once. The server has as many receives for each client,
	// so one that stalls half way takes none from the others.
	longRequests = 4
	// transfersPerCall is how many of one call's Pulls and Pushes run at once.
	transfersPerCall = 4

	injected = fabric.Inject | fabric.NoCompletion
)

var le = binary.LittleEndian

func (k kind) tag(id uint64) uint64 { return uint64(k)<<idBits | id&idMask }

func splitTag(tag uint64) (k kind, id uint64) { return kind(tag >> idBits), tag & idMask }

// A decoder reads a peer's message. Past the end it gives zeros, and is bad from then on.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) bytes(n int) (b []byte) {
	if n > len(d.rest) {
		d.bad = true
		return make([]byte, n) // at most 255
	}
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *decoder) field() []byte { return d.bytes(int(d.bytes(1)[0])) }

func (d *decoder) number() int64 {
	n := int64(le.Uint64(d.bytes(8)))
	d.bad = d.bad || n < 0
	return n
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(append(b, byte(len(field))), field...)
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = le.AppendUint64(b, uint64(n))
	}
	return b
}

func (l limits) hello() []byte {
	return appendNumbers([]byte(greeting), int64(l.calls), int64(l.args), int64(l.reply))
}

func parseHello(b []byte) (l limits, ok bool) {
	rest, greets := bytes.CutPrefix(b, []byte(greeting))
	d := decoder{rest: rest}
	next := func() int { return int(min(d.number(), math.MaxInt32)) }
	l = limits{next(), next(), next()}
	return l, greets && !d.bad && l.valid()
}

// A loan is one list of a Bulk, as the server knows it. Without a handle it is reached by messages.
type loan struct {
	size   int64
	remote *fabric.Remote
}

// header is what comes before a request's arguments.
type header struct {
	timeout    time.Duration // zero means none; it is relative, since clocks differ
	send, recv loan
}

func (h header) append(b []byte, method string) []byte {
	b = appendField(appendNumbers(b, int64(h.timeout)), method)
	for _, l := range [...]loan{h.send, h.recv} {
		var handle []byte
		if l.remote != nil {
			handle, _ = l.remote.MarshalBinary() // it cannot fail
		}
		b = appendField(appendNumbers(b, l.size), handle)
	}
	return b
}

func parseRequest(b []byte) (h header, method, args []byte, ok bool) {
	d := decoder{rest: b}
	h.timeout, method = time.Duration(d.number()), d.field()
	for _, l := range [...]*loan{&h.send, &h.recv} {
		l.size = d.number()
		if handle := d.field(); len(handle) > 0 {
			l.remote = new(fabric.Remote)
			d.bad = d.bad || l.remote.UnmarshalBinary(handle) != nil
		}
	}
	return h, method, d.rest, !d.bad
}

func (e *Error) marshal() []byte {
	return append(appendNumbers(nil, int64(e.Code)), e.Message[:min(len(e.Message), maxErrorText)]...)
}

func parseError(b []byte) error {
	if len(b) < 8 || len(b) > 8+maxErrorText {
		return errProtocol
	}
	return &Error{Code: int(int64(le.Uint64(b))), Message: string(b[8:])}
}
