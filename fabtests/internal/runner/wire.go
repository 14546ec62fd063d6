package runner

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A client makes one connection for its session, and one for each peer that it needs. Each starts with a
// request and a reply, as lines of JSON.
const (
	wireVersion  = 2
	longestToken = 256
	longestLine  = 1 << 20
)

type request struct {
	Version int
	Kind    requestKind
	// Token shows that the client was told of the server, by whoever started that.
	Token string
	// Secret shows that the request belongs to the session.
	Secret    string
	Provider  string
	Benchmark string
	TimeScale int
}

type requestKind string

const (
	// askSession is answered with the Secret. The client's verdict follows, as a reply.
	askSession requestKind = "session"
	// askHost is answered with the address at which the server has the provider.
	askHost requestKind = "host"
	// askCase is answered with nothing, and then the connection is package stage's.
	askCase requestKind = "case"
	// askBenchmark is answered with where the benchmark's server listens, and again when that has ended.
	askBenchmark requestKind = "benchmark"
)

type reply struct{ Value, Err string }

type line struct {
	io.WriteCloser
	*bufio.Reader
}

func newLine(conn io.ReadWriteCloser) line { return line{conn, bufio.NewReader(conn)} }

func (l line) send(v any) error { return json.NewEncoder(l).Encode(v) }

func (l line) receive(v any) error {
	var text []byte
	for more := true; more; {
		part, isPrefix, err := l.ReadLine()
		if err != nil {
			return fmt.Errorf("the control connection ended: %w", err)
		}
		if text, more = append(text, part...), isPrefix; len(text) > longestLine {
			break
		}
	}
	if err := json.Unmarshal(text, v); err != nil {
		return fmt.Errorf("the other end is not %s: %w", command, err)
	}
	return nil
}

// answer ignores errors, since the other end notices a broken connection by itself.
func (l line) answer(value string, err error) {
	r := reply{Value: value}
	if err != nil {
		r.Err = err.Error()
	}
	_ = l.send(r)
}

func (l line) await() (string, error) {
	var r reply
	if err := l.receive(&r); err != nil {
		return "", err
	}
	if r.Err != "" {
		return "", errors.New(r.Err)
	}
	return r.Value, nil
}
