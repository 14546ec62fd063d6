// Train fits a small model to made-up data. Each rank takes its share of every batch, and a layer's gradient is
// summed over the ranks while the next one is computed. The loss is that of one process, within rounding.
//
//	mpiexec -n 4 train -checkpoint model.json
//	torchrun --nproc-per-node 4 --max-restarts 3 --no-python train -checkpoint model.json
//
// If a rank is killed, the others say which and exit. Started again, the job goes on from its checkpoint.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/group"
	_ "github.com/go-ofi/gofabric/providers/all"
)

const (
	batchSize    = 64
	learningRate = 0.05
	// stepLimit turns a rank that hangs into an error that names it.
	stepLimit = time.Minute
)

func main() {
	log.SetFlags(0)
	steps := flag.Int("steps", 1000, "how many steps to have made in the end")
	every := flag.Int("every", 100, "how many steps lie between reports, and between checkpoints")
	path := flag.String("checkpoint", "", "the `file` on rank 0's host to go on from, and to save to")
	source := flag.String("source", "", "the `address` to listen on (default: all)")
	if flag.Parse(); flag.NArg() > 0 || *every < 1 || *steps < 0 {
		log.Fatal("usage: train [FLAGS], with -steps from 0 and -every from 1; -h lists them")
	}
	if err := work(context.Background(), *source, *path, *steps, *every); err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, source, path string, steps, every int) (err error) {
	ep, err := fabric.Open(ctx, fabric.Hints{Source: source})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ep.Close()) }()
	g, err := group.Join(ctx, ep, group.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()

	state, err := restore(ctx, g, path)
	if err != nil {
		return err
	}
	for state.Steps < steps {
		loss, err := step(ctx, g, state.Model, state.Steps)
		if err != nil {
			return err
		}
		if state.Steps++; g.Rank() > 0 || state.Steps%every > 0 && state.Steps < steps {
			continue
		}
		if path != "" {
			if err := state.save(path); err != nil {
				return err
			}
		}
		fmt.Printf("step %d: loss %.12f\n", state.Steps, loss)
	}
	return nil
}

// restore gives every rank what rank 0 has loaded.
func restore(ctx context.Context, g *group.Group, path string) (state checkpoint, err error) {
	if state.Model = zeros(); g.Rank() == 0 {
		if state, err = load(path); err != nil {
			return state, err
		}
	}
	steps := []int64{int64(state.Steps)}
	err = g.Broadcast(ctx, group.Bytes(steps), 0)
	for layer := 0; layer < len(state.Model) && err == nil; layer++ {
		err = g.Broadcast(ctx, group.Bytes(state.Model[layer]), 0)
	}
	state.Steps = int(steps[0])
	return state, err
}

// step learns from one batch, and returns its mean loss.
func step(ctx context.Context, g *group.Group, m model, number int) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	var samples []*sample
	loss, gradient := []float64{0}, zeros()
	for index := g.Rank(); index < batchSize; index += g.Size() {
		s := m.forward(number, index)
		samples, loss[0] = append(samples, s), loss[0]+s.loss
	}

	var sums []*group.Pending
	for layer := len(m) - 1; layer >= 0; layer-- {
		for _, s := range samples {
			m.backward(layer, s, gradient)
		}
		sums = append(sums, g.Start(func(g *group.Group) error {
			return group.Allreduce(ctx, g, gradient[layer], group.Sum)
		}))
	}
	for _, sum := range sums {
		if err := sum.Wait(); err != nil {
			return 0, err
		}
	}

	m.descend(gradient, learningRate/batchSize)
	err := group.Allreduce(ctx, g, loss, group.Sum)
	return loss[0] / batchSize, err
}
