package stress

import (
	"encoding/json"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

// process is the test's side of an agent.
type process struct {
	t       testing.TB
	name    string
	cmd     *exec.Cmd
	orders  *json.Encoder
	reports *json.Decoder
	log     transcript
	reaped  sync.Once
}

func local(provider string) role {
	return role{Hints: fabric.Hints{Provider: provider, Source: loopback}}
}

// start returns once the agent's endpoint is open. Without a host it runs beside the test.
func start(t testing.TB, host *netns.Host, r role, env ...string) *process {
	t.Helper()
	p := launch(t, host, r, env...)
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			t.Logf("the log of %s:\n%s", p.name, &p.log)
		}
	})
	return p
}

// launch is start for a caller that calls kill.
func launch(t testing.TB, host *netns.Host, r role, env ...string) *process {
	t.Helper()
	self, err := os.Executable()
	ok(t, err)
	text, err := json.Marshal(r)
	ok(t, err)
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), self)}
	if host != nil {
		p.cmd = host.Command(self)
	}
	p.cmd.Env = append(append(os.Environ(), agentVariable+"="+string(text), "GORACE=halt_on_error=1", "FI_PROVIDER=", "FI_TCP_IFACE=", "FI_LOG_LEVEL=info"), env...)
	p.cmd.Stderr = &p.log
	input, err := p.cmd.StdinPipe()
	ok(t, err)
	output, err := p.cmd.StdoutPipe()
	ok(t, err)
	p.orders, p.reports = json.NewEncoder(input), json.NewDecoder(output)
	ok(t, p.cmd.Start())
	p.name = p.next().Name
	return p
}

// kill sends SIGKILL, and returns the reports that were written and not read.
func (p *process) kill() (last []report) {
	p.reaped.Do(func() {
		_ = p.cmd.Process.Kill() // the test's context may have done it
		for r := (report{}); p.reports.Decode(&r) == nil; {
			last = append(last, r)
		}
		_ = p.cmd.Wait() // it says "killed"
	})
	return last
}

func (p *process) tell(o order) {
	p.t.Helper()
	ok(p.t, p.orders.Encode(o))
}

func (p *process) next() (r report) {
	p.t.Helper()
	hang := time.AfterFunc(patience, func() { _ = p.cmd.Process.Kill() })
	defer hang.Stop()
	if err := p.reports.Decode(&r); err != nil {
		p.kill()
		p.t.Fatalf("the agent %s has died, or hung for %v (%v):\n%s", p.name, patience, err, &p.log)
	}
	return r
}

// ask returns an order's last report.
func (p *process) ask(o order) report {
	p.t.Helper()
	p.tell(o)
	r := p.next()
	if r.Count == flowing {
		r = p.next()
	}
	return r
}

// must is ask for an order that has to succeed.
func (p *process) must(o order) report {
	p.t.Helper()
	r := p.ask(o)
	if r.Err != "" {
		p.t.Fatalf("%s, told %+v: %s", p.name, o, r.Err)
	}
	return r
}

// stream begins an exchange, and returns once it flows.
func (p *process) stream(peer string, count int) {
	p.t.Helper()
	p.tell(order{exchange, peer, count})
	if r := p.next(); r.Count != flowing {
		p.t.Fatalf("%s cannot reach %s: %s", p.name, peer, r.Err)
	}
}
