package group

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
)

// How a failure reaches everybody. A rank's neighbours are those at a power of two from it around the ring.
// Join connects them, and a collective waits only for neighbours, or else for ranks that it also sends to.
// So whoever depends on a rank hears when its connection ends. A rank that learns of a failure sends its
// neighbours a note, as the only untagged message, and disconnects. They find the note, and do the same.

// noteLimit is how long a rank of a broken group tries to deliver its notes.
const noteLimit = time.Second

// startWatching follows the event queue, which unlike a posted receive costs the domain's waiters nothing.
func (g *Group) startWatching() {
	byAddr := make(map[av.Addr]*peer, g.size)
	for i := range g.peers {
		byAddr[g.peers[i].private] = &g.peers[i]
	}
	g.background.Go(func() {
		for {
			event, err := g.events.Wait(context.Background())
			if err != nil {
				return
			}
			if p := byAddr[event.Addr]; p != nil && event.Kind == eq.PeerLost {
				g.lost(p, event.Err)
			}
		}
	})
}

// lost handles the end of a connection. A rank that has closed cleanly fails only those who still need it.
func (g *Group) lost(p *peer, cause error) {
	if !errors.Is(cause, io.EOF) {
		_ = g.fail(g.blame(p, cause))
		return
	}
	p.left.Store(true)
	_ = g.fail(nil)
	g.ep.Cancel(p) // a receive that was posted after the connection had ended
}

func (g *Group) blame(p *peer, cause error) *failure {
	p.blamed.Store(true)
	if errors.Is(cause, io.EOF) || p.left.Load() {
		return errorf(fabric.ErrUnreachable, "rank %d left the group while rank %d still needed it", p.rank, g.rank)
	}
	return errorf(fabric.ErrUnreachable, "rank %d is dead or cannot be reached, as rank %d found: %w", p.rank, g.rank, cause)
}

// fail breaks the group, and returns what broke it first. A note that has arrived is the deeper cause of f,
// which may be nil.
func (g *Group) fail(f *failure) *failure {
	g.noteLock.Lock()
	defer g.noteLock.Unlock()
	if first := g.broken.Load(); first != nil {
		return first
	}
	if noted := g.takeNote(); noted != nil {
		f = noted
	}
	if f != nil {
		g.broken.Store(f)
		g.spread(f)
	}
	return f
}

func (g *Group) takeNote() *failure {
	ctx, cancel := context.WithTimeout(context.Background(), noteLimit)
	defer cancel()
	if _, err := g.ep.Do(ctx, &fabric.Op{Kind: fabric.OpRecv, Flags: fabric.Peek}); err != nil {
		return nil
	}
	entry, err := g.ep.Recv(ctx, make([]byte, maxNoteLen), av.Any)
	if err != nil {
		return nil
	}
	return parseNote(string(entry.Buf))
}

// spread sends the notes and shuts the endpoint down, which also ends the collective that is under way.
func (g *Group) spread(f *failure) {
	note := []byte(f.note())
	note = note[:min(len(note), g.injectSize)]
	for offset := 1; offset < g.size; offset++ {
		p := &g.peers[g.at(offset)]
		connected := isPowerOfTwo(offset) || isPowerOfTwo(g.size-offset) || g.metAll.Load()
		if connected && !p.left.Load() && !p.blamed.Load() {
			_ = g.ep.TryInject(note, p.private)
		}
	}
	g.background.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), noteLimit)
		defer cancel()
		_ = g.ep.Shutdown(ctx)
	})
}

func isPowerOfTwo(n int) bool { return n&(n-1) == 0 }
