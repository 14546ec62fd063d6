package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/go-ofi/gofabric/rpc"
)

// spareBlocks is how many puts move data at once.
const spareBlocks = 4

// A store takes each put into a spare block, so that one which fails half-way spoils nothing.
type store struct {
	blocks [blockCount]block
	spares chan []byte
}

type block struct {
	sync.RWMutex
	data []byte
}

func serve(ctx context.Context, address string) error {
	s := &store{spares: make(chan []byte, spareBlocks)}
	for i := range s.blocks {
		s.blocks[i].data = make([]byte, 0, blockSize)
	}
	for range spareBlocks {
		s.spares <- make([]byte, blockSize)
	}
	server, err := rpc.Config{}.Listen(ctx, address, map[string]rpc.Handler{"put": s.put, "get": s.get})
	if err != nil {
		return err
	}
	fmt.Println(server.Name())

	<-ctx.Done()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return server.Shutdown(ctx)
}

func (s *store) find(r *rpc.Request) (*block, error) {
	i, err := strconv.Atoi(string(r.Args))
	if err != nil || i < 0 || i >= blockCount || r.SendLen > blockSize {
		return nil, fmt.Errorf("there are blocks 0 to %d, of up to %d bytes", blockCount-1, blockSize)
	}
	return &s.blocks[i], nil
}

func (s *store) put(ctx context.Context, r *rpc.Request) ([]byte, error) {
	b, err := s.find(r)
	if err != nil {
		return nil, err
	}
	var spare []byte
	select {
	case spare = <-s.spares:
		defer func() { s.spares <- spare }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := r.Pull(ctx, 0, spare[:r.SendLen]); err != nil {
		return nil, err
	}
	b.Lock()
	defer b.Unlock()
	b.data, spare = spare[:r.SendLen], b.data
	return nil, nil
}

// get replies with the block's length.
func (s *store) get(ctx context.Context, r *rpc.Request) ([]byte, error) {
	b, err := s.find(r)
	if err != nil {
		return nil, err
	}
	b.RLock()
	defer b.RUnlock()
	return []byte(strconv.Itoa(len(b.data))), r.Push(ctx, 0, b.data)
}
