package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// serverExitLimit is how long a local server gets to end once it has been told to.
const serverExitLimit = 2 * time.Second

// serverAddresses is where a server listens. A local one prints it for its client, as a line of JSON.
type serverAddresses struct{ Side, Fabric string }

func (r *run) announce(at serverAddresses) error {
	switch {
	case r.localServer:
		return json.NewEncoder(os.Stdout).Encode(at)
	case at.Side == "":
		r.say("listening on %s", at.Fabric)
	case at.Fabric == "":
		r.say("listening on %s", at.Side)
	default:
		r.say("listening on %s, with the side socket on %s", at.Fabric, at.Side)
	}
	return nil
}

func (o *options) loopback() string {
	if o.ipv6 {
		return "::1"
	}
	return "127.0.0.1"
}

// becomeLocalServer drops what is the client's to do. The server ends when its input does, so it cannot
// outlive the client.
func (r *run) becomeLocalServer() {
	r.local, r.plot, r.percentiles = false, "", false
	r.printer.Out, r.progress = io.Discard, nil
	r.sideHost, r.sidePort, r.ownPort = r.loopback(), 0, 0
	r.cores = r.cores[:(len(r.cores)+1)/2]

	var stop context.CancelFunc
	r.interrupt, stop = context.WithCancel(r.interrupt)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
}

// measureLocally starts this program again as the server, and is its client.
func (r *run) measureLocally() error {
	if _, err := r.discover(fabricHints{source: r.sourceName(0)}); err != nil { // or both ends would report it
		return err
	}
	server, err := r.startServer()
	if err != nil {
		return fmt.Errorf("cannot start the server: %w", err)
	}
	var at serverAddresses
	if err := json.NewDecoder(server.output).Decode(&at); err != nil {
		if r.interrupt.Err() != nil {
			return errInterrupted
		}
		return server.wait(0, fmt.Errorf("the server did not say where it listens: %w", err))
	}
	r.host, r.sideHost, r.ownPort = at.Fabric, at.Side, unset
	if at.Fabric == "" {
		r.host = at.Side
	}
	r.source, r.cores = hostOf(r.source), r.cores[len(r.cores)/2:]
	if err := r.measure(); err != nil {
		_ = server.wait(abortLinger, nil)
		return err
	}
	return server.wait(max(r.timeout, defaultTimeout), nil)
}

type localServer struct {
	cmd    *exec.Cmd
	input  io.Closer
	output io.Reader
}

func (r *run) startServer() (*localServer, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// The server is ended through its input, so that it closes cleanly.
	cmd := exec.CommandContext(context.WithoutCancel(r.ctx), self, append([]string{"--" + localServerFlag}, os.Args[1:]...)...)
	cmd.Args[0], cmd.Stderr = os.Args[0], os.Stderr
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	context.AfterFunc(r.interrupt, func() { _ = input.Close() })
	return &localServer{cmd, input, output}, cmd.Start()
}

// wait gives the server some time to end, then tells it to, and at last kills it. It returns the server's
// failure, or else otherwise.
func (s *localServer) wait(patience time.Duration, otherwise error) error {
	tell := time.AfterFunc(patience, func() { _ = s.input.Close() })
	defer tell.Stop()
	kill := time.AfterFunc(patience+serverExitLimit, func() { _ = s.cmd.Process.Kill() })
	defer kill.Stop()
	if err := s.cmd.Wait(); err != nil {
		return cli.Fail(max(s.cmd.ProcessState.ExitCode(), cli.StatusUsage), "the server failed: %w", err)
	}
	return otherwise
}
