package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cases"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

const (
	// serverWait is how long a client waits for a late server.
	serverWait = 10 * time.Second
	// requestLimit is how long a request may take to be answered.
	requestLimit     = 30 * time.Second
	benchmarksAtOnce = 4
)

type client struct {
	options
	dial   func(context.Context) (net.Conn, error)
	secret string
	// control is this host's address on the control connection.
	control  string
	twoHosts bool
	results  *table
}

func runClient(ctx context.Context, o options) (err error) {
	providers, err := chooseProviders(ctx, o.providers)
	if err != nil {
		return err
	}
	c := &client{options: o, results: newTable(providers, o.verbose)}
	for _, name := range testNames() {
		if o.only.MatchString(name) {
			c.results.addRow(name)
		}
	}
	if len(c.results.rows) == 0 {
		return errors.New("--run matches no test; -v shows their names")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if o.host == "" {
		defer c.useOwnServer(ctx)()
	} else {
		c.useServerAt(o.host)
	}
	session, err := c.openSession(ctx)
	if err != nil {
		return err
	}
	defer session.Close() //nolint:errcheck // the verdict has been written
	go func() {
		_, err := session.await()
		cancel(fmt.Errorf("lost the server: %w", err))
	}()

	for _, provider := range providers {
		if err := c.test(ctx, provider); err != nil {
			c.results.record(provider, setUpRow, "", err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	err = c.results.print(os.Stdout)
	session.answer("", err)
	return err
}

func testNames() (names []string) {
	for _, c := range cases.All() {
		names = append(names, c.Name)
	}
	for _, b := range benchmarks() {
		names = append(names, b.String())
	}
	return names
}

func (c *client) useOwnServer(ctx context.Context) (wait func()) {
	s := newServer(c.source)
	c.dial = func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		s.take(ctx, far)
		return near, nil
	}
	return s.running.Wait
}

func (c *client) useServerAt(host string) {
	address := cli.WithPort(host, c.port)
	c.dial = func(ctx context.Context) (net.Conn, error) {
		return (&net.Dialer{Timeout: serverWait}).DialContext(ctx, "tcp", address)
	}
}

func (c *client) openSession(ctx context.Context) (line, error) {
	giveUp := time.Now().Add(serverWait)
	notice := time.AfterFunc(time.Second, func() { say("waiting for the server at %s", c.host) })
	conn, err := c.dial(ctx)
	for err != nil && ctx.Err() == nil && time.Now().Before(giveUp) && !errors.As(err, new(*net.DNSError)) {
		time.Sleep(serverWait / 100)
		conn, err = c.dial(ctx)
	}
	notice.Stop()
	if err != nil {
		return line{}, cli.Fail(cli.StatusRefused, "%w; start %s --server there", err, command)
	}
	c.control = hostOf(conn.LocalAddr())
	c.twoHosts = c.control != hostOf(conn.RemoteAddr())
	l, secret, err := c.askOn(ctx, conn, request{Kind: askSession})
	c.secret = secret
	return l, err
}

func (c *client) ask(ctx context.Context, r request) (line, string, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return line{}, "", err
	}
	return c.askOn(ctx, conn, r)
}

// askOn closes conn if it fails.
func (c *client) askOn(ctx context.Context, conn net.Conn, r request) (line, string, error) {
	r.Version, r.Token, r.Secret, r.TimeScale = wireVersion, c.token, c.secret, c.timeScale
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(requestLimit * time.Duration(c.timeScale)))
	l := newLine(conn)
	_ = l.send(r) // await reports a broken connection
	value, err := l.await()
	if err != nil {
		_ = conn.Close()
		return line{}, "", fmt.Errorf("asking the server: %w", err)
	}
	_ = conn.SetDeadline(time.Time{})
	return l, value, nil
}

// test runs all that applies to one provider. Its error says why nothing could be run.
func (c *client) test(ctx context.Context, provider string) error {
	host, err := hostFor(ctx, provider, c.source, c.control)
	if err != nil {
		return err
	}
	config := stage.Config{Provider: provider, Host: host, TimeScale: float64(c.timeScale), MaxSize: c.maxSize}
	offers, err := stage.Offers(ctx, config)
	if err != nil {
		return err
	}
	if c.twoHosts && cmp.Or(offers[fabric.RDM].Caps, offers[fabric.MSG].Caps, offers[fabric.DGRAM].Caps)&fabric.CapRemoteComm == 0 {
		say("%s does not reach other hosts", provider)
		return nil
	}
	l, serverHost, err := c.ask(ctx, request{Kind: askHost, Provider: provider})
	if err != nil {
		return err
	}
	_ = l.Close()
	say("testing %s between %s and %s", provider, host, serverHost)
	if err := c.runCases(ctx, config, serverHost); err != nil {
		return err
	}
	return c.runBenchmarks(ctx, config, serverHost, offers)
}

func (c *client) runCases(ctx context.Context, config stage.Config, serverHost string) error {
	chosen := slices.DeleteFunc(cases.All(), func(one stage.Case) bool { return !c.only.MatchString(one.Name) })
	jobs, err := stage.Plan(ctx, config, chosen)
	stage.Each(jobs, func(job stage.Job) {
		if ctx.Err() != nil {
			return
		}
		job.HostB = serverHost
		err := job.Run(ctx, func() (io.ReadWriteCloser, error) {
			l, _, err := c.ask(ctx, request{Kind: askCase})
			return l, err
		})
		if err != nil {
			err = fmt.Errorf("rule: %s\n%w", job.Case.Rule, err)
		}
		c.results.record(config.Provider, job.Case.Name, job.Type.String(), err)
	})
	return err
}

func (c *client) runBenchmarks(ctx context.Context, config stage.Config, serverHost string, offers map[fabric.EndpointType]fabric.Info) error {
	var group errgroup.Group
	group.SetLimit(benchmarksAtOnce)
	for _, b := range benchmarks() {
		group.Go(func() error {
			t, needs, err := b.program.Needs(b.flags())
			if info, ok := offers[t]; err == nil && ok && needs&^info.Caps == 0 && c.only.MatchString(b.String()) {
				c.results.record(config.Provider, b.String(), "", c.runBenchmark(ctx, b, config, serverHost))
			}
			return err
		})
	}
	return group.Wait()
}

func (c *client) runBenchmark(ctx context.Context, b benchmark, config stage.Config, serverHost string) error {
	l, listensAt, err := c.ask(ctx, request{Kind: askBenchmark, Provider: config.Provider, Benchmark: b.String()})
	if err != nil {
		return err
	}
	defer l.Close() //nolint:errcheck // that ends the server, if it still runs
	if err = b.runClient(ctx, config, serverHost, listensAt); err != nil {
		// The server may know the cause, or may still wait for its client.
		const lastWords = time.Second
		defer time.AfterFunc(lastWords, func() { _ = l.Close() }).Stop()
		var r reply
		if l.receive(&r) == nil && r.Err != "" {
			err = errors.Join(err, errors.New(r.Err))
		}
		return err
	}
	_, err = l.await()
	return err
}
