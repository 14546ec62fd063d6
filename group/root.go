package group

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// Ranks meet at the root in lines of text. The root says rootGreeting, and the rank sends its member. Once all
// have, or the job has failed, the root sends an answer. A rank that gives up sends an empty line, and is told
// who is missing.
const (
	rootGreeting = "gofabric group\n"
	maxLineLen   = 4096
	// answerGrace is how long an answer that is due may take.
	answerGrace = time.Second
	// stragglerLimit is how long the root of a job that has failed waits to tell the ranks that start late.
	stragglerLimit = 10 * time.Second
	// transferLimit bounds the greeting, and the sending of an answer.
	transferLimit = 30 * time.Second
)

type answer struct {
	Note  string  `json:"note,omitempty"`
	Names []names `json:"names,omitempty"`
}

// root is the meeting place. Rank 0 runs it, and then visits it as the others do.
type root struct {
	me       *member
	listener net.Listener
	visits   sync.WaitGroup
	done     context.Context // ends the wait for further ranks
	dismiss  context.CancelFunc

	mu       sync.Mutex
	members  map[int]*member
	visitors int
	answer   []byte
	decided  chan struct{} // closed when answer is set
	counted  chan struct{} // closed when there have been as many visitors as ranks
	complete chan struct{} // closed when every rank has visited
}

func openRoot(ctx context.Context, address string, me *member) (*root, error) {
	host, port, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(host); err != nil && host != "localhost" {
		address = ":" + port // a host's own name often resolves to loopback there, and to something else elsewhere
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	r := &root{
		me: me, listener: listener, members: make(map[int]*member),
		decided: make(chan struct{}), counted: make(chan struct{}), complete: make(chan struct{}),
	}
	r.done, r.dismiss = context.WithCancel(context.Background())
	r.visits.Go(r.accept)
	return r, nil
}

func (r *root) accept() {
	for {
		c, err := r.listener.Accept()
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				r.fail(errorf(fabric.ErrUnreachable, "rank 0 cannot take more ranks: %w", err))
			}
			return
		}
		r.visits.Go(func() { r.serve(c) })
	}
}

func (r *root) serve(c net.Conn) {
	defer func() { _ = c.Close() }()
	in := bufio.NewReaderSize(c, maxLineLen)
	m, err := r.greet(c, in)
	if err != nil {
		return // not a rank: a port scan, or a health check
	}
	r.admit(m)
	r.visits.Go(func() {
		if _, err := in.ReadByte(); err != nil {
			r.fail(errorf(fabric.ErrUnreachable, "%v died while the job was starting", m))
		} else {
			r.fail(errorf(fabric.ErrUnreachable, "%s; %v gave up waiting", r.missing(), m))
			r.dismiss()
		}
	})
	<-r.decided
	_ = c.SetWriteDeadline(time.Now().Add(transferLimit))
	_, _ = c.Write(r.answer) // the others notice a rank that dies now when they connect to it
}

func (r *root) greet(c net.Conn, in *bufio.Reader) (*member, error) {
	defer context.AfterFunc(r.done, func() { _ = c.Close() })()
	_ = c.SetDeadline(time.Now().Add(transferLimit))
	if _, err := io.WriteString(c, rootGreeting); err != nil {
		return nil, err
	}
	line, err := in.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	_ = c.SetDeadline(time.Time{})
	return parseMember(line)
}

func (r *root) admit(m *member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.visitors++; r.visitors == r.me.Size {
		close(r.counted)
	}
	first := r.members[m.Rank]
	if m.Rank == 0 && *m != *r.me {
		first = r.me
	}
	if objection := r.me.objection(m); objection != nil {
		r.decide(answer{Note: objection.note()})
		return
	}
	if first != nil {
		doubled := errorf(fabric.ErrRejected, "rank %d is doubled: %s and %s both claim it",
			m.Rank, printable(first.Process), printable(m.Process))
		r.decide(answer{Note: doubled.note()})
		return
	}
	if r.members[m.Rank] = m; len(r.members) == r.me.Size {
		all := make([]names, r.me.Size)
		for rank, m := range r.members {
			all[rank] = m.names
		}
		r.decide(answer{Names: all})
		close(r.complete)
	}
}

func (r *root) missing() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return missing(r.me.Size, func(rank int) bool { return r.members[rank] != nil })
}

func (r *root) fail(f *failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.decide(answer{Note: f.note()})
}

func (r *root) decide(a answer) {
	if r.answer == nil {
		r.answer, _ = json.Marshal(a) // strings cannot fail
		r.answer = append(r.answer, '\n')
		close(r.decided)
	}
}

// close first waits until ranks that are still starting have heard the answer, unless patience has run out.
func (r *root) close(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-r.done.Done():
	case <-time.After(stragglerLimit):
	case <-r.counted:
		select {
		case <-ctx.Done():
		case <-r.complete:
		case <-time.After(answerGrace):
		}
	}
	r.fail(errorf(fabric.ErrUnreachable, "%s; %v gave up waiting", r.missing(), r.me))
	_ = r.listener.Close()
	r.dismiss()
	r.visits.Wait()
}
