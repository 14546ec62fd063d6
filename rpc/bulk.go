package rpc

import (
	"context"
	"slices"

	"github.com/go-ofi/gofabric/fabric"
)

// Bulk is the caller's memory, which the handler reads or fills by RMA for as long as the call lasts. Each list
// counts as joined. After an error, any part of Recv may have been filled.
type Bulk struct{ Send, Recv [][]byte }

// rmaProviders are those on which an access to a closed region fails by itself. On verbs it would kill the
// connection, and every other call with it, so there bulk goes by messages. It is a variable for tests.
var rmaProviders = []string{"tcp", "shm", "auto"}

func safeForRMA(ep *fabric.Endpoint) bool { return slices.Contains(rmaProviders, ep.Info().Provider) }

// joined is a list of parts, seen as one range of bytes.
type joined struct {
	parts [][]byte
	ends  []int64 // of each part
}

func join(parts [][]byte) joined {
	j := joined{parts, make([]int64, len(parts))}
	var end int64
	for i, part := range parts {
		end += int64(len(part))
		j.ends[i] = end
	}
	return j
}

func total(parts [][]byte) (n int64) {
	for _, part := range parts {
		n += int64(len(part))
	}
	return n
}

func inRange(offset, n, size int64) bool {
	return offset >= 0 && n >= 0 && offset <= size && n <= size-offset
}

// cut appends the n bytes at offset to vec. It reports whether there are that many.
func (j joined) cut(vec [][]byte, offset, n int64) ([][]byte, bool) {
	if len(j.ends) == 0 || !inRange(offset, n, j.ends[len(j.ends)-1]) {
		return vec, false
	}
	for i, _ := slices.BinarySearch(j.ends, offset); n > 0; i++ {
		part := j.parts[i]
		part = part[int64(len(part))-(j.ends[i]-offset):]
		part = part[:min(int64(len(part)), n)]
		vec, offset, n = append(vec, part), offset+int64(len(part)), n-int64(len(part))
	}
	return vec, true
}

// lent is a Bulk for the length of one call: as regions, or else as lists that messages are served from.
type lent struct {
	regions    [2]*fabric.Region
	send, recv joined
}

func (l *lent) lend(s *session, b Bulk) (send, recv loan, err error) {
	send.size, recv.size = total(b.Send), total(b.Recv)
	if !s.rma {
		l.send, l.recv = join(b.Send), join(b.Recv)
		return send, recv, nil
	}
	if send.size > 0 {
		l.regions[0], send.remote, err = register(s.ep.Domain(), b.Send, fabric.RegionAttr{RemoteRead: true})
	}
	if recv.size > 0 && err == nil {
		l.regions[1], recv.remote, err = register(s.ep.Domain(), b.Recv, fabric.RegionAttr{RemoteWrite: true})
	}
	return send, recv, err
}

func register(d *fabric.Domain, parts [][]byte, a fabric.RegionAttr) (r *fabric.Region, _ *fabric.Remote, err error) {
	if len(parts) == 1 {
		r, err = d.Register(parts[0], a)
	} else {
		r, err = d.RegisterVec(parts, a)
	}
	return r, new(r.Remote()), err
}

// takeBack ends the server's access, without its help.
func (l *lent) takeBack() {
	for _, r := range l.regions {
		if r != nil {
			_ = r.Close() // it frees nothing that could fail
		}
	}
}

// serve does what a pull or a push asks.
func (l *lent) serve(ctx context.Context, s *session, k kind, message []byte) error {
	d := decoder{rest: message}
	offset := d.number()
	if k == kindPush {
		vec, ok := l.recv.cut(nil, offset, int64(len(d.rest)))
		if d.bad || !ok {
			return errProtocol
		}
		for _, part := range vec {
			d.rest = d.rest[copy(part, d.rest):]
		}
		return nil
	}
	vec, ok := l.send.cut(nil, offset, d.number())
	id := d.number()
	if d.bad || !ok {
		return errProtocol
	}
	return s.sendLong(ctx, &fabric.Op{Kind: fabric.OpSendTagged, Peer: s.server, Tag: kindData.tag(uint64(id)), Vec: vec})
}
