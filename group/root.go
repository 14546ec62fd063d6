package group

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// Ranks meet at the root in lines of text. The root sends its greeting, and the rank its member. Once all
// have, or the job has failed, the root sends an answer. A rank that gives up sends an empty line, and is told
// who is missing.
const (
	maxLineLen = 4096
	// answerGrace is how long an answer that is due may take.
	answerGrace = time.Second
	// stragglerLimit is how long the root of a job that has failed waits to tell the ranks that start late.
	stragglerLimit = 10 * time.Second
	// transferLimit bounds the greeting, and the sending of an answer.
	transferLimit = 30 * time.Second
	// spareLobby is how many more connections than ranks may be in their greeting. Further ones wait in the backlog.
	spareLobby = 1024
)

type answer struct {
	// Refusal is for a rank of version 1, which reads no Note.
	Refusal   string    `json:"note,omitempty"`
	Note      *note     `json:"failure,omitempty"`
	Processes []Process `json:"processes,omitempty"` // of the note's ranks
	Contacts  []contact `json:"contacts,omitempty"`
}

func refusal(f *Failure) answer {
	n := f.note()
	return answer{Refusal: "R" + n.Text, Note: n, Processes: f.Processes[:len(n.Ranks)]}
}

func (a answer) line() []byte {
	text, _ := json.Marshal(a) // strings and numbers cannot fail
	return append(text, '\n')
}

// root is the meeting place. Rank 0 runs it, and visits it through a pipe.
type root struct {
	*meeting
	listeners []net.Listener
	lobby     chan struct{}
	visits    sync.WaitGroup
	done      context.Context // ends the wait for further ranks
	dismiss   context.CancelFunc

	mu       sync.Mutex
	members  map[int]*member
	visitors int
	reached  netip.Addr // by a rank on another host
	stranger string     // the last that was turned away
	answer   []byte
	decided  chan struct{} // closed when answer is set
	counted  chan struct{} // closed when there have been as many visitors as ranks
	complete chan struct{} // closed when every rank has visited
}

// host is rank 0's part in the meeting.
func (m *meeting) host(ctx context.Context) ([]contact, error) {
	listeners, err := m.listen(ctx)
	if err != nil {
		return nil, err
	}
	r := &root{
		meeting: m, listeners: listeners, members: make(map[int]*member), lobby: make(chan struct{}, m.me.Size+spareLobby),
		decided: make(chan struct{}), counted: make(chan struct{}), complete: make(chan struct{}),
	}
	r.done, r.dismiss = context.WithCancel(context.Background())
	defer r.close(ctx)
	for _, l := range listeners {
		r.visits.Go(func() { r.accept(l) })
	}
	near, far := net.Pipe()
	defer func() { _ = near.Close() }()
	r.visits.Go(func() {
		defer func() { _ = far.Close() }()
		in := bufio.NewReaderSize(far, maxLineLen)
		_, _ = in.ReadSlice('\n') // m.me
		r.serve(far, in, m.me)
	})
	defer m.report(r.waitingFor)()
	return exchangeContacts(ctx, near, m.me)
}

func (r *root) accept(l net.Listener) {
	for {
		r.lobby <- struct{}{}
		c, err := l.Accept()
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				r.fail(errorf(fabric.ErrUnreachable, "rank 0 cannot take more ranks: %w", err))
			}
			return
		}
		r.visits.Go(func() {
			defer func() { _ = c.Close() }()
			secured, in, m, err := r.greet(c)
			if <-r.lobby; err == nil { // else it is no rank: a port scan, or a health check
				r.serve(secured, in, m)
			}
		})
	}
}

func (r *root) greet(raw net.Conn) (c net.Conn, in *bufio.Reader, m *member, err error) {
	defer context.AfterFunc(r.done, func() { _ = raw.Close() })()
	_ = raw.SetDeadline(time.Now().Add(transferLimit))
	hello := r.greetingAt(int(socketOf("://" + raw.LocalAddr().String()).Port()))
	if _, err := io.WriteString(raw, hello.line()); err != nil {
		return nil, nil, nil, err
	}
	if c = raw; r.tls != nil {
		c = tls.Server(raw, r.tls)
	}
	in = bufio.NewReaderSize(c, maxLineLen)
	line, err := in.ReadSlice('\n')
	if err != nil {
		if r.tls != nil && !errors.Is(err, io.EOF) && r.done.Err() == nil {
			r.turnAway(fmt.Sprintf("%v failed at TLS: %s", raw.RemoteAddr(), printable(err.Error())))
			// Closing with its words unread would reset the connection, and it would miss the alert.
			_ = raw.SetDeadline(time.Now().Add(answerGrace))
			_, _ = io.CopyN(io.Discard, raw, 16*maxLineLen)
		}
		return nil, nil, nil, err
	}
	_ = raw.SetDeadline(time.Time{})
	m, err = parseMember(line)
	return c, in, m, err
}

func (r *root) serve(c net.Conn, in *bufio.Reader, m *member) {
	if m.Job != r.me.Job {
		objection := r.me.objection(m)
		r.turnAway(objection.detail.Error())
		_ = c.SetWriteDeadline(time.Now().Add(answerGrace))
		_, _ = c.Write(refusal(objection).line())
		return
	}
	r.admit(m, ipOf(c.LocalAddr()))
	r.visits.Go(func() {
		if _, err := in.ReadByte(); err != nil {
			r.fail(errorf(fabric.ErrUnreachable, "%v died while the job was starting", m).at(m.peer()))
		} else {
			r.giveUp(m)
		}
	})
	<-r.decided
	_ = c.SetWriteDeadline(time.Now().Add(transferLimit))
	_, _ = c.Write(r.answer) // the others notice a rank that dies now when they connect to it
}

func (r *root) turnAway(why string) {
	r.log.Warn("group: the root turned a stranger away", "why", why)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stranger = why
}

func (r *root) admit(m *member, at netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.visitors++; r.visitors == r.me.Size {
		close(r.counted)
	}
	if isRoutable(at) && !r.reached.IsValid() {
		r.reached = at
	}
	first := r.members[m.Rank]
	if m.Rank == 0 && m != r.me {
		first = r.me
	}
	if objection := r.me.objection(m); objection != nil {
		r.decide(refusal(objection))
		return
	}
	if first != nil {
		r.decide(refusal(errorf(fabric.ErrRejected, "rank %d is doubled: %v and %v both claim it", m.Rank, first.Process, m.Process).at(m.peer())))
		return
	}
	if r.members[m.Rank] = m; len(r.members) == r.me.Size {
		all := make([]contact, r.me.Size)
		for rank, m := range r.members {
			all[rank] = m.onRootsNetwork(r.me, r.reached)
		}
		r.decide(answer{Contacts: all})
		close(r.complete)
	}
}

func (r *root) missing() (a absentees, aside string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stranger != "" {
		aside = "; one was turned away: " + r.stranger
	}
	return missing(r.me.Size, func(rank int) bool { return r.members[rank] != nil }), aside
}

func (r *root) waitingFor() string {
	a, aside := r.missing()
	return fmt.Sprintf("%v at %v%s", a, r.listeners[0].Addr(), aside)
}

func (r *root) giveUp(who *member) {
	a, aside := r.missing()
	r.fail(errorf(fabric.ErrUnreachable, "%v; %v gave up waiting at the root %v%s", a, who, r.venue, aside).without(a.ranks...))
	r.dismiss()
}

func (r *root) fail(f *Failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.decide(refusal(f))
}

func (r *root) decide(a answer) {
	if r.answer == nil {
		r.answer = a.line()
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
	for _, l := range r.listeners {
		_ = l.Close()
	}
	r.giveUp(r.me)
	r.visits.Wait()
}
