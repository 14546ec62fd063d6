package auto

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// An agent is a process with one endpoint, which checks every message that it gets. It answers each line of its
// input with a report. If that is a name, it also starts to send there without end.
const agentVariable = "GOFABRIC_AUTO_AGENT" // the length of a message

type report struct {
	Name     string
	Received int64
	Losses   uint64
	Err      string
	Paths    []pathReport
}

type pathReport struct {
	Provider, Remote, Err string
	Sent                  uint64
}

type agent struct {
	ep       *fabric.Endpoint
	size     int
	received atomic.Int64
	failure  atomic.Value
}

// stampEvery is less than any segment, so that none can be out of place unnoticed.
const stampEvery = 1 << 10

func (a *agent) send(ctx context.Context, name string) error {
	to, err := a.ep.AV().Insert(ctx, name)
	buf := make([]byte, a.size)
	for stamp := uint64(0); err == nil; {
		for at := 0; at < len(buf); at, stamp = at+stampEvery, stamp+1 {
			binary.LittleEndian.PutUint64(buf[at:], stamp)
		}
		err = a.ep.Send(ctx, buf, to)
	}
	return err
}

func (a *agent) receive(ctx context.Context) error {
	buf := make([]byte, a.size)
	for stamp := uint64(0); ; a.received.Add(1) {
		if _, err := a.ep.Recv(ctx, buf, av.Any); err != nil {
			return err
		}
		for at := 0; at < len(buf); at, stamp = at+stampEvery, stamp+1 {
			if got := binary.LittleEndian.Uint64(buf[at:]); got != stamp {
				return fmt.Errorf("stamp %d has come in place of %d", got, stamp)
			}
		}
	}
}

func (a *agent) report() report {
	r := report{Name: a.ep.Name(), Received: a.received.Load(), Losses: a.ep.Stats().Losses}
	r.Err, _ = a.failure.Load().(string)
	for _, peer := range a.ep.Peers() {
		for _, p := range peer.Paths {
			path := pathReport{Provider: p.Provider, Remote: p.Remote, Sent: p.BytesSent}
			if p.Err != nil {
				path.Err = p.Err.Error()
			}
			r.Paths = append(r.Paths, path)
		}
	}
	return r
}

func runAgent(size int, input io.Reader) (err error) {
	ctx, a := context.Background(), &agent{size: size}
	if a.ep, err = fabric.Open(ctx, fabric.Hints{}); err != nil {
		return err
	}
	go func() { a.failure.Store(a.receive(ctx).Error()) }()
	for orders := json.NewDecoder(input); orders.More() && err == nil; {
		var name string
		if err = orders.Decode(&name); name != "" {
			go func() { a.failure.Store(a.send(ctx, name).Error()) }()
		}
		_ = json.NewEncoder(os.Stdout).Encode(a.report()) // if the test has gone, so has the input
	}
	return err
}
