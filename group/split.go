package group

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	// maxGroups is how many a process may have open.
	maxGroups = 1 << mailboxBits
	// maxRetired is how many closed groups still answer for their calls.
	maxRetired = 64
	// ballotLen is the length of what a rank tells the others in a Split: its colour, its key and its mailbox.
	ballotLen = 18
)

// Split is a collective that makes a new group of the ranks that give the same colour, numbered in the order of
// their keys and then of their ranks (MPI_Comm_split). A rank that gives a negative colour joins none, and gets nil.
//
// The new group uses the job's connections, and its calls are independent of this group's. A failure in any group
// breaks all groups of the job.
func (g *Group) Split(ctx context.Context, colour, key int) (*Group, error) {
	var part *communicator
	err := g.collective(ctx, call{Kind: kindSplit}, func() (err error) {
		var mailbox uint16
		if colour >= 0 {
			// It is known by its key before any other rank can have finished, and ask about it.
			if part, err = g.job.newGroup(mix(mix(g.key, g.log.count()), uint64(colour))); err != nil {
				return err
			}
			mailbox = part.mailbox
		}
		ballots := make([]byte, g.size*ballotLen)
		own := block(ballots, g.rank, ballotLen)
		binary.LittleEndian.PutUint64(own, uint64(colour))
		binary.LittleEndian.PutUint64(own[8:], uint64(key))
		binary.LittleEndian.PutUint16(own[16:], mailbox)
		b := g.cut(ballots, 1)
		if err := g.allgather(ctx, b, b); err != nil || part == nil {
			return err
		}
		part.seat(g.seatsOf(colour, ballots))
		return nil
	})
	if err != nil || part == nil {
		return nil, err
	}
	made := &Group{communicator: part}
	if err := made.connect(ctx, kindSplit); err != nil {
		return nil, err
	}
	return made, nil
}

func (c *communicator) seatsOf(colour int, ballots []byte) []seat {
	field := func(rank, offset int) int64 {
		return int64(binary.LittleEndian.Uint64(block(ballots, rank, ballotLen)[offset:]))
	}
	var ranks []int
	for rank := range c.size {
		if field(rank, 0) == int64(colour) {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(field(a, 8), field(b, 8)) })
	seats := make([]seat, len(ranks))
	for i, rank := range ranks {
		mailbox := binary.LittleEndian.Uint16(block(ballots, rank, ballotLen)[16:])
		seats[i] = seat{peer: c.seats[rank].peer, mailbox: mailbox % maxGroups}
	}
	return seats
}

// newGroup opens a group that has no ranks yet. Each process picks its own mailbox, so that splits of different
// groups can run at once.
func (j *job) newGroup(key uint64) (*communicator, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if f := j.broken.Load(); f != nil {
		return nil, f
	}
	if len(j.groups) == maxGroups {
		return nil, j.failLocked(errorf(fabric.ErrInvalid, "%v has %d groups open; close those that it no longer needs",
			j.self(), maxGroups).at(j.self()))
	}
	for j.groups[j.nextMailbox] != nil {
		j.nextMailbox = (j.nextMailbox + 1) % maxGroups
	}
	c := &communicator{
		job: j, key: key, mailbox: j.nextMailbox, digest: uint32(key), done: make(chan struct{}),
		links: make(map[*peer]*link), heard: make(map[*peer]status),
	}
	j.groups[c.mailbox], j.nextMailbox = c, (c.mailbox+1)%maxGroups
	return c, nil
}

func (j *job) self() *peer { return &j.peers[j.rank] }

// seat gives a new group its ranks.
func (c *communicator) seat(seats []seat) {
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	c.seats, c.size = seats, len(seats)
	c.rank = slices.IndexFunc(seats, func(s seat) bool { return s.peer == c.job.self() })
	for offset := 1; offset < c.size; offset *= 2 {
		c.seats[c.at(offset)].met, c.seats[c.at(-offset)].met = true, true
	}
}

// connect is a group's first call, after which every rank has a connection to its neighbours.
func (g *Group) connect(ctx context.Context, k kind) error {
	return g.collective(ctx, call{Kind: k}, func() error { return g.barrier(ctx) })
}

// leave closes a group that came from Split.
func (c *communicator) leave() {
	j := c.job
	j.mu.Lock()
	c.end(errClosed)
	if c.isRunning() && j.groups[c.mailbox] == c {
		_ = j.failLocked(errorf(fabric.ErrAborted, "%v closed a group in the middle of a call", j.self()).at(j.self()))
	}
	if j.groups[c.mailbox] == c {
		delete(j.groups, c.mailbox)
		if j.retired = append(j.retired, c); len(j.retired) > maxRetired {
			j.retired = slices.Delete(j.retired, 0, 1)
		}
	}
	j.mu.Unlock()
	c.release()
}
