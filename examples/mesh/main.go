// Mesh is a job in which everyone talks to everyone. Each worker listens on a socket that it opened earlier
// to reserve the port. All wait at a barrier, and then dial each other at once, from many goroutines that share
// one endpoint. Each checks that it got every message once, and in order.
//
//	mpiexec -n 8 mesh
//
// Any launcher that package group knows will do. FI_PROVIDER picks the provider.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/group"
	_ "github.com/go-ofi/gofabric/providers/all"
)

func main() {
	log.SetFlags(0)
	listen := flag.String("listen", ":0", "the `address` to reserve")
	messages := flag.Int("messages", 16, "how many to send to each other worker")
	timeout := flag.Duration("timeout", 2*time.Minute, "the limit for all of it, such as 30s")
	patience := flag.Duration("peer-timeout", 0, "how long a worker may be silent, such as 5s (0 is the library's default)")
	if flag.Parse(); flag.NArg() > 0 {
		log.Fatal("usage: mesh [FLAGS]; -h lists them")
	}

	ctx, cancel := context.WithTimeout(context.Background(), *timeout)
	err := work(ctx, *listen, *messages, *patience)
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, address string, messages int, patience time.Duration) (err error) {
	reserved, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	found, err := fabric.GetInfo(ctx, fabric.Hints{Source: reserved.Addr().String()})
	if err != nil {
		return err
	}
	f, err := fabric.OpenFabric(found[0])
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }() // the domain, the endpoint, the socket and the group
	domain, err := f.OpenDomain(fabric.DomainAttr{})
	if err != nil {
		return err
	}
	ep, err := domain.OpenEndpoint(fabric.EndpointAttr{Listener: reserved, PeerTimeout: patience})
	if err != nil {
		return err
	}
	g, err := group.Join(ctx, ep, group.Config{PeerTimeout: patience})
	if err != nil {
		return err
	}

	if err := g.Barrier(ctx); err != nil {
		return err
	}
	if err := talkToAll(ctx, ep, g, messages); err != nil {
		return err
	}
	if err := g.Barrier(ctx); err != nil {
		return err
	}
	received := []uint64{ep.Stats().MessagesReceived}
	if err := group.Reduce(ctx, g, received, group.Sum, 0); err != nil {
		return err
	}
	if g.Rank() == 0 {
		fmt.Printf("%d workers exchanged %d messages over %s\n", g.Size(), received[0], ep.Info().Provider)
	}
	return nil
}

func talkToAll(ctx context.Context, ep *fabric.Endpoint, g *group.Group, messages int) error {
	talks, ctx := errgroup.WithContext(ctx)
	for rank := range g.Size() {
		if rank == g.Rank() {
			continue
		}
		talks.Go(func() error {
			for i := range messages {
				if err := ep.Send(ctx, message(g.Rank(), rank, i), g.Addr(rank)); err != nil {
					return err
				}
			}
			return nil
		})
		talks.Go(func() error {
			buf := make([]byte, 64)
			for i := range messages {
				got, err := ep.Recv(ctx, buf, g.Addr(rank))
				if err != nil {
					return err
				}
				if want := message(rank, g.Rank(), i); string(got.Buf) != string(want) {
					return fmt.Errorf("message %d from rank %d is %x, not %x", i, rank, got.Buf, want)
				}
			}
			return nil
		})
	}
	return talks.Wait()
}

func message(from, to, number int) (b []byte) {
	for _, field := range []int{from, to, number} {
		b = binary.LittleEndian.AppendUint32(b, uint32(field))
	}
	return b
}
