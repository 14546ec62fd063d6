package main

import (
	"io"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
	"github.com/go-ofi/gofabric/internal/testenv/stray"
)

func TestMain(m *testing.M) { jobs.Main(m, main) }

// some has a case of each cast, and a benchmark of each way to meet.
const some = "--run=message/(vectors|self)|failure/restart|fi_pingpong -e rdm$|fi_dgram|fi_msg_bw|_mt|fi_rma_bw -e rdm -o read"

func run(t *testing.T, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	return jobs.Start(t, nil, append([]string{jobs.Self(t)}, args...)...).Wait()
}

// hasRows ignores the width of the columns.
func hasRows(t *testing.T, table string, rows ...string) {
	t.Helper()
	lines := "\n" + regexp.MustCompile(` +`).ReplaceAllString(table, " ")
	for _, row := range rows {
		if !strings.Contains(lines, "\n"+row) {
			t.Errorf("no line starts with %q in:\n%s", row, table)
		}
	}
}

func TestOneHost(t *testing.T) {
	if testenv.Long() {
		if stdout, stderr, err := run(t); err != nil {
			t.Errorf("all tests on all providers: %v\n%s%s", err, stdout, stderr)
		}
	}
	stdout, stderr, err := run(t, "-p", "TCP, udp", some)
	if err != nil {
		t.Fatalf("%v\n%s%s", err, stdout, stderr)
	}
	hasRows(t, stdout, "test tcp udp\n", "message ok (3) ok (2)\n", "failure ok n/a\n", "fi_dgram_pingpong n/a ok\n", "fi_msg_bw ok n/a\n", "11 passed, 0 failed")
}

// startServer returns the server, with the address and the token that it prints.
func startServer(t *testing.T, env []string, args ...string) (server *jobs.Process, address, token string) {
	t.Helper()
	server = jobs.Start(t, env, append([]string{jobs.Self(t), "--server", "-s", "127.0.0.1"}, args...)...)
	return server, server.Await(&server.Stderr, `listening on (\S+)\n`), server.Await(&server.Stderr, `--token (\S+) HOST`)
}

func TestServerAndClient(t *testing.T) {
	server, address, token := startServer(t, nil, "-P", "0")
	stray.Connect(t, address)
	if _, stderr, err := run(t, "--token", token+"x", address); err == nil || !strings.Contains(stderr, "the token is wrong") {
		t.Errorf("a client with another token said %q, and ended with %v", stderr, err)
	}
	// Connections that are not the client's get nothing started, and do not take its place.
	for request, want := range map[string]string{
		"GET / HTTP/1.0\r\n\r\n":                                     "",
		`{"Version":99,"Kind":"session"}` + "\n":                     "version 99",
		`{"Version":2,"Kind":"session"}` + "\n":                      "the token is wrong",
		`{"Version":2,"Kind":"case","Token":"` + token + `"}` + "\n": "another client",
	} {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, request)
		answer, _ := io.ReadAll(conn)
		_ = conn.Close()
		if !strings.Contains(string(answer), want) || want == "" && len(answer) > 0 {
			t.Errorf("%q was answered with %q, want %q", request, answer, want)
		}
	}
	stdout, stderr, err := run(t, address, "--token", strings.ToUpper(token), "-v", "-p", "tcp,udp", some)
	if err != nil {
		t.Fatalf("%v\n%s%s", err, stdout, stderr)
	}
	hasRows(t, stdout, "message/vectors ok (2) ok\n", "failure/restart ok n/a\n", "11 passed, 0 failed")
	if _, said, err := server.Wait(); err != nil || !strings.Contains(said, "all tests passed") {
		t.Errorf("the server said %q, and ended with %v", said, err)
	}
}

func TestFailuresFailBothEnds(t *testing.T) {
	// The server's tcp can be discovered, but has no port to bind: its only one is taken.
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close() //nolint:errcheck // nothing was written
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	_, control, _ := net.SplitHostPort(jobs.FreeAddress(t))
	server, address, _ := startServer(t, []string{"FI_PROVIDER=tcp", "FI_TCP_PORT_LOW_RANGE=" + port, "FI_TCP_PORT_HIGH_RANGE=" + port}, "-P", control, "--token", "chosen")

	stdout, _, err := run(t, address, "--token=chosen", "-p", "tcp,udp", "--run=message/vectors|fi_rdm_bw$")
	if err == nil {
		t.Error("the client exited with 0")
	}
	hasRows(t, stdout, "FAIL tcp message/vectors RDM\n rule: A vector is one message", "message FAIL (2 of 2) n/a\n",
		"fi_rdm_bw FAIL n/a\n", "set-up n/a FAIL\n", "0 passed, 4 failed")
	if _, said, err := server.Wait(); err == nil || !strings.Contains(said, "4 of 4 tests failed") {
		t.Errorf("the server said %q, and ended with %v", said, err)
	}
}

func TestBadCommandLines(t *testing.T) {
	for args, want := range map[string]string{
		"-p tcp,nonesuch":      "no such provider",
		"--run nonesuch":       "matches no test",
		"--run (":              "missing closing )",
		"localhost":            "demands a token",
		"--token x":            "needs the server's host",
		"--server -p tcp":      "the client chooses",
		"localhost localhost":  "one host",
		"-p udp --run atomic/": "no test applies",
	} {
		if _, stderr, err := run(t, strings.Fields(args)...); err == nil || !strings.Contains(stderr, want) {
			t.Errorf("%s: it said %q and ended with %v, want a failure that says %q", args, stderr, err, want)
		}
	}
}
