package group_test

import (
	"context"
	"fmt"
	"log"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/group"
	_ "github.com/go-ofi/gofabric/providers/all"
)

// This is a job of one. Under a launcher such as mpiexec, leave the Hints and the Config zero.
func Example() {
	ctx := context.Background()
	ep, err := fabric.Open(ctx, fabric.Hints{Source: "localhost"})
	check(err)
	g, err := group.Join(ctx, ep, group.Config{Size: 1})
	check(err)

	ranks := []int{1}
	check(group.Allreduce(ctx, g, ranks, group.Sum))
	fmt.Printf("rank %d is one of %d\n", g.Rank(), ranks[0])

	check(g.Close())
	check(ep.Close())
	// Output: rank 0 is one of 1
}

func ExampleGroup_Split() {
	ctx := context.Background()
	ep, err := fabric.Open(ctx, fabric.Hints{Source: "localhost"})
	check(err)
	g, err := group.Join(ctx, ep, group.Config{Size: 1})
	check(err)

	const perModel = 4 // ranks that share one copy of the model
	model, err := g.Split(ctx, g.Rank()/perModel, 0)
	check(err)
	replicas, err := g.Split(ctx, g.Rank()%perModel, 0)
	check(err)
	fmt.Println(model.Size(), replicas.Size())

	check(g.Close())
	check(ep.Close())
	// Output: 1 1
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
