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

  runfabtests [flags]                      on this host
  runfabtests --server [flags]             the server, on one of two hosts; it prints a token
  runfabtests [flags] --token TOKEN HOST   the client, on the other`
)

type options struct {
	providers, source, host string
	token                   string
	server, verbose         bool
	port                    int
	only                    *regexp.Regexp
	timeScale, maxSize      int
}

func parse(args []string) (o options, err error) {
	o = options{port: defaultPort, timeScale: 1}
	var only string
	f := cli.NewFlags(command, synopsis)
	f.Providers(&o.providers, `test only these providers, as in "tcp,shm" or "^verbs"`)
	f.Text(&o.source, "source", "s", "address", "this host's address on the network to test")
	f.BoolVar(&o.server, "server", false, "serve one client, and exit with its verdict")
	f.Text(&o.token, "token", "", "text", "what the server printed; on the server, a token to use in place of a random one")
	f.Count(&o.port, "port", "P", "the server's control port; on the server, 0 takes a free one", 0, 65535)
	f.Text(&only, "run", "", "regexp", "run only the tests whose names match")
	f.BoolVarP(&o.verbose, "verbose", "v", false, "give each case a row, instead of each group")
	f.Count(&o.timeScale, "time-scale", "", "multiply every timeout, for a slow machine", 1, 1000)
	cli.Parsed(f, &o.maxSize, "max-size", "", "size", "the largest transfer of a case, from 128k (default 8m)", cli.ParseSize)
	if err := f.Parse(args, os.Stdout); err != nil {
		return o, err
	}
	if o.only, err = regexp.Compile("(?i)" + only); err != nil {
		return o, fmt.Errorf("--run: %w", err)
	}
	switch o.host, err = f.Host(); {
	case err != nil:
	case o.server && (o.host != "" || o.providers != "" || o.verbose || f.Changed("run") || f.Changed("max-size") || f.Changed("time-scale")):
		err = errors.New("a server takes only -s, -P and --token; the client chooses the rest")
	case o.host != "" && o.token == "":
		err = fmt.Errorf("the server demands a token; add the --token that %s --server printed there", command)
	case o.token != "" && o.host == "" && !o.server:
		err = errors.New("--token needs the server's host, or --server")
	case len(o.token) > longestToken:
		err = fmt.Errorf("--token has at most %d characters", longestToken)
	}
	return o, err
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
