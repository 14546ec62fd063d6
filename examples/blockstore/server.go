package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// store has one block more than it offers, so that a put which fails half-way spoils nothing.
type store struct {
	ep     *fabric.Endpoint
	blocks [blockCount][]byte
	spare  []byte
}

func serve(ctx context.Context, address string) (err error) {
	ep, err := fabric.Open(ctx, fabric.Hints{Caps: fabric.CapRMA, Source: address})
	if err != nil {
		return err
	}
	// Peers get no access to this region. On verbs, transfers to and from it are not copied.
	region, err := ep.Domain().Alloc((blockCount+1)*blockSize, fabric.RegionAttr{})
	if err != nil {
		return errors.Join(err, ep.Close())
	}
	defer func() { err = errors.Join(err, ep.Close(), region.Close()) }()
	s := &store{ep: ep, spare: region.Bytes()[blockCount*blockSize:]}
	for i := range s.blocks {
		s.blocks[i] = region.Bytes()[i*blockSize:][:0]
	}
	fmt.Println(ep.Name())

	buf := make([]byte, maxMessage)
	for {
		entry, err := ep.Recv(ctx, buf, av.Any)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			err = s.answer(ctx, entry)
		}
		if err != nil {
			log.Print(err) // it concerns one client
		}
	}
}

func (s *store) answer(ctx context.Context, entry cq.Entry) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := s.ep.Ready(ctx, entry.Source); err != nil {
		log.Print(err) // an earlier session's loss does not concern this request
	}
	var r request
	var answer reply
	err := json.Unmarshal(entry.Buf, &r)
	if err == nil {
		answer.Len, err = s.transfer(ctx, entry.Source, r)
	}
	if err != nil {
		answer.Err = fmt.Sprintf("%.300v", err)
	}
	message, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	return s.ep.Send(ctx, message, entry.Source)
}

func (s *store) transfer(ctx context.Context, client av.Addr, r request) (int, error) {
	if r.Block < 0 || r.Block >= blockCount || r.Len < 0 || r.Len > blockSize {
		return 0, fmt.Errorf("there are blocks 0 to %d, of up to %d bytes", blockCount-1, blockSize)
	}
	op := fabric.Op{Kind: fabric.OpWrite, Peer: client, Remote: r.Buffer, Buf: s.blocks[r.Block]}
	if r.Put {
		op.Kind, op.Buf = fabric.OpRead, s.spare[:r.Len]
	}
	if _, err := s.ep.Do(ctx, &op); err != nil {
		return 0, err
	}
	if r.Put {
		s.blocks[r.Block], s.spare = op.Buf, s.blocks[r.Block]
	}
	return len(op.Buf), nil
}
