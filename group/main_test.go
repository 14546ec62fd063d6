package group

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) {
	jobs.Main(m, func() {
		log.SetFlags(0)
		if err := runRank(os.Args[1]); err != nil {
			log.Fatal(err)
		}
	})
}

// runRank is one process of a job. SOURCE, ADVERTISE, LABEL, JOIN_LIMIT and PEER_TIMEOUT are optional.
func runRank(role string) (err error) {
	if role == "store" {
		return holdPort(os.Args[2])
	}
	ctx := context.Background()
	ep, err := fabric.Open(ctx, fabric.Hints{Source: source(), EndpointAttr: &fabric.EndpointAttr{Advertise: os.Getenv("ADVERTISE")}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ep.Close()) }()
	joining := ctx
	if limit, err := time.ParseDuration(os.Getenv("JOIN_LIMIT")); err == nil {
		var cancel context.CancelFunc
		joining, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	timeout, _ := time.ParseDuration(os.Getenv("PEER_TIMEOUT"))
	g, err := Join(joining, ep, Config{PeerTimeout: timeout})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	switch role {
	case "check":
		err = checkCollectives(ctx, g)
		fmt.Printf("rank %d of %d at %s\n", g.Rank(), g.Size(), ep.Name())
	case "barriers", "alltoalls":
		out, in := make([]byte, g.size*100_000), make([]byte, g.size*100_000)
		for i := 0; err == nil && i < 1e8; i++ {
			if i == 2 {
				fmt.Println("running")
			}
			if role == "barriers" {
				err = g.Barrier(ctx)
			} else {
				err = g.Alltoall(ctx, out, in)
			}
		}
	case "list":
		all := make([]byte, g.size)
		err = g.Allgather(ctx, []byte(os.Getenv("LABEL") + "-")[:1], all)
		if err == nil {
			err = ep.Send(ctx, nil, g.Addr(g.at(1)))
		}
		if err == nil {
			_, err = ep.Recv(ctx, nil, g.Addr(g.at(-1)))
		}
		fmt.Printf("%s %s %s\n", all, ep.Name(), g.job.ep.Name())
	case "paths":
		if err = g.Barrier(ctx); err == nil {
			fmt.Println(g.job.ep.Peers()[0].Paths)
			err = g.Barrier(ctx)
		}
	case "follow":
		err = follow(ctx, g)
	}
	return err
}

func source() string {
	if given, ok := os.LookupEnv("SOURCE"); ok {
		return given
	}
	return jobs.AnyPort()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB) *fabric.Endpoint {
	t.Helper()
	ep, err := fabric.Open(t.Context(), fabric.Hints{Source: jobs.AnyPort()})
	must(t, err)
	t.Cleanup(func() { _ = ep.Close() })
	return ep
}

// atOnce runs f for 0 to n-1, each in a goroutine.
func atOnce(n int, f func(i int) error) []error {
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = f(i) })
	}
	all.Wait()
	return errs
}

// ranks are a group's, all in this process.
type ranks struct {
	groups    []*Group
	endpoints []*fabric.Endpoint
}

func joinAll(ctx context.Context, t testing.TB, configs []Config) (ranks, []error) {
	t.Helper()
	j := ranks{groups: make([]*Group, len(configs))}
	for range configs {
		j.endpoints = append(j.endpoints, open(t))
	}
	t.Cleanup(func() {
		atOnce(len(configs), func(i int) error { return j.groups[i].Close() })
	})
	return j, atOnce(len(configs), func(i int) (err error) {
		j.groups[i], err = Join(ctx, j.endpoints[i], configs[i])
		return err
	})
}

// roots are those of the tests that are running. A port is free until its root listens, so two could be given one.
var roots sync.Map

func freshRoot(t testing.TB) string {
	for {
		root := jobs.FreeAddress(t)
		if _, taken := roots.LoadOrStore(root, true); !taken {
			t.Cleanup(func() { roots.Delete(root) })
			return root
		}
	}
}

func configs(t testing.TB, size int) []Config {
	all, root := make([]Config, size), freshRoot(t)
	for rank := range all {
		all[rank] = Config{Root: root, Job: "test", Rank: rank, Size: size}
	}
	return all
}

func start(t testing.TB, size int) ranks {
	t.Helper()
	j, errs := joinAll(t.Context(), t, configs(t, size))
	must(t, errors.Join(errs...))
	return j
}

func (j ranks) each(f func(g *Group) error) []error {
	return atOnce(len(j.groups), func(i int) error { return f(j.groups[i]) })
}

// wantAll checks that every error is of the kind, and has all the words.
func wantAll(t *testing.T, errs []error, kind error, words ...string) {
	t.Helper()
	for i, err := range errs {
		if !errors.Is(err, kind) {
			t.Errorf("process %d got %v, which does not match %q", i, err, kind)
			continue
		}
		for _, word := range words {
			if !strings.Contains(err.Error(), word) {
				t.Errorf("process %d got %q, which does not say %q", i, err, word)
			}
		}
	}
}

// wantRanks checks that every error names just these ranks.
func wantRanks(t *testing.T, errs []error, want ...int) {
	t.Helper()
	for i, err := range errs {
		if f := (*Failure)(nil); !errors.As(err, &f) || !cmp.Equal(f.Ranks, want) || len(f.Processes) != len(want) {
			t.Errorf("process %d got %#v (%v), which does not name the ranks %v", i, f, err, want)
		}
	}
}

// onFirstProvider is for what does not depend on the provider.
func onFirstProvider(t *testing.T) { t.Setenv("FI_PROVIDER", jobs.Providers()[0]) }

// large is the size of a job that is not a power of two, and in which not all ranks are neighbours.
func large() int {
	if jobs.Emulated() {
		return 4
	}
	return 11
}
