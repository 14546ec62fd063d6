// Package runner is the command runfabtests.
//
// A client runs side A of each case and the client of each benchmark. A server starts their peers, each in a
// process of its own. On one host, the server is a goroutine of the client.
package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/go-ofi/gofabric/fabtests/internal/cases"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

const (
	command     = "runfabtests"
	defaultPort = 9229

	synopsis = `Runs the conformance suite, and each benchmark with data checks, on every available provider.

  runfabtests [flags]            on this host
  runfabtests --server [flags]   the server, on one of two hosts
  runfabtests [flags] HOST       the client, on the other`
)

type options struct {
	providers, source, host string
	server, verbose         bool
	port                    int
	only                    *regexp.Regexp
	timeScale, maxSize      int
}

func parse(args []string) (options, error) {
	o := options{port: defaultPort, timeScale: 1, only: regexp.MustCompile("")}
	f := cli.NewFlags(command, synopsis)
	f.Text(&o.providers, "provider", "p", "list", `test only these providers, as in "tcp,shm" or "^verbs"`)
	f.Text(&o.source, "source", "s", "address", "this host's address on the network to test")
	f.BoolVar(&o.server, "server", false, "serve one client, and exit with its verdict")
	f.Count(&o.port, "port", "P", "the server's control port; on the server, 0 takes a free one", 0, 65535)
	cli.Parsed(f, &o.only, "run", "", "regexp", "run only the tests whose names match", func(text string) (*regexp.Regexp, error) {
		return regexp.Compile("(?i)" + text)
	})
	f.BoolVarP(&o.verbose, "verbose", "v", false, "give each case a row, instead of each group")
	f.Count(&o.timeScale, "time-scale", "", "multiply every timeout, for a slow machine", 1, 1000)
	cli.Parsed(f, &o.maxSize, "max-size", "", "size", "the largest transfer of a case, from 128k (default 8m)", cli.ParseSize)
	if err := f.Parse(args, os.Stdout); err != nil {
		return o, err
	}
	o.host = f.Arg(0)
	if f.NArg() > 1 {
		return o, fmt.Errorf("it takes one host, not %q", f.Args())
	}
	if o.server && (o.host != "" || o.providers != "" || o.verbose || f.Changed("run") || f.Changed("max-size") || f.Changed("time-scale")) {
		return o, errors.New("a server takes only -s and -P; the client chooses the rest")
	}
	return o, nil
}

// Main runs the command, or one of the processes that it starts, and returns the exit status.
func Main(args []string) int {
	stage.ServeIfChild(cases.All())
	if status, ok := runIfProgram(args); ok {
		return status
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	o, err := parse(args)
	switch {
	case err != nil:
	case o.server:
		err = serve(ctx, o)
	default:
		err = runClient(ctx, o)
	}
	if ctx.Err() != nil {
		err = cli.Fail(cli.StatusInterrupted, "interrupted")
	}
	status := cli.Status(err)
	if status != 0 {
		say("%v", err)
	}
	return status
}

func say(format string, args ...any) { cli.Say(os.Stderr, command, format, args...) }
