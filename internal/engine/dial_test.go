package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/memlink"
)

func TestClosingADomainEndsItsDials(t *testing.T) {
	onRig(t, memlink.Faults{}, func(r *rig) {
		l := must(r.domains[1].Fabric().Listen(fabric.ListenAttr{Source: "listener"}))
		dialled := make(chan error)
		go func() {
			_, _, err := r.domains[0].Dial(r.Context(), l.Name(), nil, fabric.EndpointAttr{})
			dialled <- err
		}()
		must(l.Next(r.Context()))
		start := time.Now()
		must(0, r.domains[0].Close())
		if err := <-dialled; !errors.Is(err, fabric.ErrClosed) || time.Since(start) > time.Second {
			r.Errorf("the dial ended %v after Close, with %v", time.Since(start), err)
		}
	})
}
