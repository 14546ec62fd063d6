package stage

import (
	"encoding/json"
	"io"
	"sync"

	"github.com/go-ofi/gofabric/fabric"
)

// message is one line of JSON on the control connection.
type message struct {
	Kind  kind
	Role  *role           `json:",omitempty"`
	Value json.RawMessage `json:",omitempty"`
	Text  string          `json:",omitempty"`
}

type kind string

const (
	kindStart  kind = "start"  // to B, first of all: Role
	kindValue  kind = "value"  // either way: Value
	kindFailed kind = "failed" // either way: Text
	kindKill   kind = "kill"   // to B's relay, which answers with kindEnded
	kindStop   kind = "stop"   // to B's relay, which echoes it once B has stopped
	kindResume kind = "resume" // to B's relay
	kindEnded  kind = "ended"  // to A, last of all: Text, if B did not end as it should
)

// role is what B needs to play its side.
type role struct {
	Case      string
	Type      fabric.EndpointType
	Config    Config
	Restarted string
}

// control is one end of the control connection.
type control struct {
	conn    io.ReadWriteCloser
	decoder *json.Decoder
	sending sync.Mutex
}

func newControl(conn io.ReadWriteCloser) *control {
	return &control{conn: conn, decoder: json.NewDecoder(conn)}
}

// send ignores errors, since a broken connection shows in receive.
func (c *control) send(m message) {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = json.NewEncoder(c.conn).Encode(m)
}

func (c *control) receive() (m message, err error) {
	err = c.decoder.Decode(&m)
	return m, err
}
