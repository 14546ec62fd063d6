// Package stage runs conformance cases.
//
// A case is one script that two sides, A and B, both run, keeping in step over a control connection. So
// the same case works with B in a goroutine, in a child process or on another host.
package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/fabric"
)

// Case checks one rule.
type Case struct {
	// Name is "group/case".
	Name string
	// Rule is what must hold, as a sentence.
	Rule string
	// Promise is the number in docs/promises.md of the promise that the rule is part of, or 0.
	Promise int
	// Types are the endpoint types to run on, where the provider has them and declares Needs.
	Types []fabric.EndpointType
	Needs fabric.Caps
	Cast  Cast
	Run   func(*Side)
}

// Cast says who runs a case.
type Cast int

// The casts.
const (
	Pair  Cast = iota // A and B, wherever B is
	Solo              // A alone
	Apart             // A, and B in a process of its own, which the case may end, measure or configure
)

// Config is fabtests.Config, which documents it.
type Config struct {
	Provider  string
	Host      string
	TimeScale float64
	MaxSize   int
}

const (
	defaultMaxSize = 8 << 20
	leastMaxSize   = 128 << 10
	// The cases that are cast Apart mostly wait for timeouts. The others would only slow each other down.
	apartAtOnce, othersAtOnce = 12, 6
	// A slow machine runs fewer, down to this: a crowd would use up the timeouts that fabric.Open does not scale.
	leastAtOnce = 3
)

func (c Config) withDefaults() Config {
	c.Host = cmp.Or(c.Host, "127.0.0.1")
	c.TimeScale = cmp.Or(c.TimeScale, 1)
	c.MaxSize = max(cmp.Or(c.MaxSize, defaultMaxSize), leastMaxSize)
	return c
}

func (c Config) hints(t fabric.EndpointType) fabric.Hints {
	return fabric.Hints{Provider: c.Provider, Type: t, Source: net.JoinHostPort(c.Host, "0")}
}

// Job is a case on one type of endpoint.
type Job struct {
	Case   *Case
	Type   fabric.EndpointType
	Config Config
	// HostB is where B binds.
	HostB string
}

func (j Job) String() string { return j.Case.Name + "/" + j.Type.String() }

// Offers returns the provider's best Info for each type of endpoint that it has. Having none is an error.
func Offers(ctx context.Context, c Config) (map[fabric.EndpointType]fabric.Info, error) {
	offers := make(map[fabric.EndpointType]fabric.Info)
	var firstErr error
	for _, t := range []fabric.EndpointType{fabric.RDM, fabric.MSG, fabric.DGRAM} {
		found, err := fabric.GetInfo(ctx, c.withDefaults().hints(t))
		switch {
		case err == nil:
			offers[t] = found[0]
		case !errors.Is(err, fabric.ErrNoProvider):
			return nil, err
		}
		firstErr = cmp.Or(firstErr, err)
	}
	if len(offers) == 0 {
		return nil, firstErr
	}
	return offers, nil
}

// Plan lists the jobs that apply to a provider.
func Plan(ctx context.Context, c Config, cases []Case) ([]Job, error) {
	if c.Provider == "" || c.TimeScale < 0 || c.MaxSize < 0 {
		return nil, fmt.Errorf("the suite needs a provider, and a time scale and a size that are not negative: %+v", c)
	}
	c = c.withDefaults()
	offers, err := Offers(ctx, c)
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for i := range cases {
		for _, t := range cases[i].Types {
			if info, ok := offers[t]; ok && cases[i].Needs&^info.Caps == 0 {
				jobs = append(jobs, Job{Case: &cases[i], Type: t, Config: c, HostB: c.Host})
			}
		}
	}
	return jobs, nil
}

// Each calls run for every job, several at a time.
func Each(jobs []Job, run func(Job)) {
	if len(jobs) == 0 {
		return
	}
	slowness := max(1, jobs[0].Config.TimeScale)
	var lanes sync.WaitGroup
	for apart, limit := range map[bool]int{true: apartAtOnce, false: othersAtOnce} {
		lanes.Go(func() {
			var group errgroup.Group
			group.SetLimit(max(int(float64(limit)/slowness), leastAtOnce))
			for _, job := range jobs {
				if (job.Case.Cast == Apart) == apart {
					group.Go(func() error {
						run(job)
						return nil
					})
				}
			}
			_ = group.Wait()
		})
	}
	lanes.Wait()
}

// Run plays side A, with a side B from launch, and returns what went wrong on either.
func (j Job) Run(ctx context.Context, launch Launcher) error {
	s := newSide(ctx, j.Config, j.Type)
	s.IsA, s.launch = true, launch
	s.role = role{Case: j.Case.Name, Type: j.Type, Config: j.Config}
	s.role.Config.Host = j.HostB
	return s.play(func() {
		if j.Case.Cast != Solo {
			s.startB("")
		}
		j.Case.Run(s)
	})
}
