package group

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
)

// greeting is the root's first line. It speaks first, so that a rank sends nothing to another program.
//
//	gofabric group
//	gofabric group for=29500&tls=10.0.0.7
type greeting struct {
	standsInFor int // the port that was asked for, if this one is a spare
	// secureAs is the address of rank 0's endpoint if TLS follows. Its certificate need cover no other.
	secureAs string
}

const greetingStart = "gofabric group"

var errNotRoot = errors.New("another program listens there")

func (g greeting) line() string {
	fields := url.Values{}
	if g.standsInFor != 0 {
		fields.Set("for", strconv.Itoa(g.standsInFor))
	}
	if g.secureAs != "" {
		fields.Set("tls", g.secureAs)
	}
	return strings.TrimSpace(greetingStart+" "+fields.Encode()) + "\n"
}

func readGreeting(in *bufio.Reader) (g greeting, err error) {
	start, err := in.Peek(len(greetingStart))
	if err != nil {
		return g, err
	}
	if string(start) != greetingStart {
		return g, fmt.Errorf("%w, and said %q", errNotRoot, start)
	}
	line, err := in.ReadSlice('\n')
	if err != nil {
		return g, err
	}
	fields, _ := url.ParseQuery(strings.TrimSpace(string(line[len(greetingStart):])))
	g.standsInFor, _ = strconv.Atoi(fields.Get("for"))
	g.secureAs = fields.Get("tls")
	return g, nil
}

// secure makes the visitor's handshake that the greeting calls for.
func (g greeting) secure(ctx context.Context, c net.Conn, config *tls.Config) (net.Conn, error) {
	switch {
	case (config == nil) != (g.secureAs == ""):
		return nil, errorf(fabric.ErrAccess, "only one of rank 0 and this rank uses TLS; set DomainAttr.TLS on all ranks")
	case config == nil:
		return c, nil
	}
	config = config.Clone()
	config.ServerName = cmp.Or(config.ServerName, g.secureAs)
	secured := tls.Client(c, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		var network *net.OpError
		if ctx.Err() != nil || errors.As(err, &network) && !isAlert(err) {
			return nil, err
		}
		return nil, errorf(fabric.ErrAccess, "TLS with the root: %s", printable(err.Error()))
	}
	return secured, nil
}

func isAlert(err error) bool {
	var network *net.OpError
	return errors.As(err, &network) && network.Op == "remote error"
}
