package group

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// notice is an untagged message, in JSON. None is sent while calls match and make progress. They are found by
// peeking, since a receive that is waited for would compete with the application for the domain.
type notice struct {
	Note   *note   `json:"note,omitempty"`
	Status *status `json:"status,omitempty"`
}

const (
	// maxNoticeLen is within the credit that every peer has.
	maxNoticeLen = 32 << 10
	// noteLimit is how long a rank of a broken job tries to deliver its notes.
	noteLimit = time.Second
)

// noticeToken is the token of all notices to a peer.
type noticeToken peer

// tell sends a notice if there is room. The caller holds mu.
func (j *job) tell(p *peer, text []byte) {
	if p != j.self() && !p.left.Load() && !p.dead {
		p.met = true
		_ = j.ep.Post(&fabric.Op{Kind: fabric.OpSend, Flags: fabric.NoCompletion, Peer: p.private, Buf: text, Token: (*noticeToken)(p)})
	}
}

func (n notice) marshal() []byte {
	text, _ := json.Marshal(n) // strings and numbers cannot fail
	return text
}

// readNotices answers those that have arrived, and returns the first failure that they show. The caller holds mu.
func (j *job) readNotices() *Failure {
	for range 4*len(j.peers) + 1024 { // a flood must not keep the lock
		entry, err := j.nextNotice()
		switch {
		case errors.Is(err, fabric.ErrClosed) && !errors.Is(err, fabric.ErrUnreachable):
			return errDomainClosed
		case errors.Is(err, fabric.ErrTruncated):
			continue
		case err != nil:
			return nil
		}
		if from := j.byAddr[entry.source]; from != nil {
			if f := j.handle(from, entry.text); f != nil {
				return f
			}
		}
	}
	return nil
}

var errDomainClosed = errorf(fabric.ErrClosed, "the group's domain is closed")

type arrival struct {
	source av.Addr
	text   []byte
}

func (j *job) nextNotice() (arrival, error) {
	entry, err := j.ep.Do(context.Background(), &fabric.Op{Kind: fabric.OpRecv, Flags: fabric.Peek})
	limit := noteLimit
	if errors.Is(err, fabric.ErrUnsupported) { // C libfabric peeks only at tagged messages
		limit, entry.Len = time.Millisecond, maxNoticeLen
	} else if err != nil {
		return arrival{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	entry, err = j.ep.Recv(ctx, make([]byte, min(entry.Len, maxNoticeLen)), av.Any)
	return arrival{entry.Source, entry.Buf}, err
}

func (j *job) handle(from *peer, text []byte) *Failure {
	var n notice
	from.met = true
	switch err := json.Unmarshal(text, &n); {
	case err != nil:
		return errorf(fabric.ErrUnreachable, "%v sent a notice that cannot be read", from).at(from)
	case n.Note != nil:
		return n.Note.failure(len(j.peers), func(rank int) Process { return j.peers[rank].process })
	case n.Status != nil:
		for _, c := range j.allGroups() {
			if c.key == n.Status.Group {
				return c.hear(from, *n.Status)
			}
		}
	}
	return nil
}
