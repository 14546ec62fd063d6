package harness

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/child"
)

const defaultRows = "64 256 1k 4k 64k 1m"

func eachIsolated(t *testing.T, lines []string, test func(t *testing.T, line string)) {
	t.Helper()
	each(t, lines, func(t *testing.T, line string) { isolated(t, func(t *testing.T) { test(t, line) }) })
}

// In older C releases these two commands could hang, when a sync raced with the first write.
func TestOneByteWritesAlwaysEnd(t *testing.T) {
	t.Parallel()
	isolated(t, func(t *testing.T) {
		repeats := 10
		if testenv.Long() {
			repeats = 300
		}
		for range repeats {
			server := ours(t, "fi_rma_pingpong -S l:1 -I 10").start()
			ours(t, "fi_rma_pingpong -S l:1 -I 10 localhost").start().exits(0).prints("1")
			server.exits(0).prints("1")
		}
	})
}

func TestDefaultSizesOnConnectedEndpoint(t *testing.T) {
	t.Parallel()
	isolated(t, func(t *testing.T) {
		server := ours(t, "fi_rma_pingpong -s 127.0.0.1 -e msg").start()
		ours(t, "fi_rma_pingpong 127.0.0.1 -e msg").start().exits(0).prints(defaultRows)
		server.exits(0).prints(defaultRows)
	})
}

// ways has a program for each way in which a client finds its server.
var ways = []string{"fi_pingpong", "fi_rdm_bw", "fi_msg_bw", "fi_rdm_bw_mt"}

func TestLateServer(t *testing.T) {
	eachIsolated(t, ways, func(t *testing.T, line string) {
		line = blocking(line + " -I 2 -S 64")
		client := ours(t, line+" localhost").start()
		client.Await(&client.Stderr, "waiting for the server at localhost:")
		server := ours(t, line).start()
		client.exits(0).prints("64")
		server.exits(0).says("listening on")
	})
}

func TestMissingServer(t *testing.T) {
	eachIsolated(t, ways, func(t *testing.T, line string) {
		ours(t, line+" localhost --timeout 200ms").start().exits(111).says("no server answers at localhost:", "--local")
	})
}

func needIPv6(t *testing.T) {
	t.Helper()
	if _, err := os.Stat("/proc/net/if_inet6"); err != nil {
		testenv.Missing(t, "this host has no IPv6")
	}
}

func TestIPv6(t *testing.T) {
	eachIsolated(t, []string{"fi_pingpong -6", "fi_rdm_bw -F fi_sockaddr_in6", "fi_msg_bw -F fi_sockaddr_in6"}, func(t *testing.T, line string) {
		needIPv6(t)
		line = blocking(line + " -I 2 -S 64")
		server := ours(t, line).start()
		ours(t, line+" ::1").start().exits(0).prints("64")
		server.exits(0)
		ours(t, line+" --local").start().exits(0).prints("64")
	})
}

func TestMismatchedUtility(t *testing.T) {
	eachIsolated(t, []string{"-m tagged", "-e msg", "-S 128", "-I 3"}, func(t *testing.T, difference string) {
		line := blocking("fi_pingpong --timeout 1 -S 64")
		server := ours(t, line).start()
		server.address()
		ours(t, line+" localhost "+difference).start().exits(61, 74, 103, 107, 111).says("the same options")
		if difference == "-e msg" { // to the server it is a stray, which never sent a name
			server.Await(&server.Stderr, "ignoring .*"+sameOptions)
			ours(t, line+" localhost").start().exits(0)
			server.exits(0)
		} else {
			server.exits(61, 74, 103, 107).says(sameOptions)
		}
	})
}

func TestStoppedPeer(t *testing.T) {
	each(t, []string{"fi_rdm_pingpong -c spin", "fi_rma_pingpong -e msg", "fi_rdm_cntr_pingpong"}, func(t *testing.T, line string) {
		server, address := serve(t, line+endless)
		client := ours(t, line+endless+" --timeout 1 "+address).start()
		client.Await(&client.Stdout, "bytes")
		server.Signal(unix.SIGSTOP)
		client.exits(61, 107).says(sameOptions)
	})
}

// A server that is only read from sees no completions, and must not take that for silence.
func TestLongReadsAreNoTimeout(t *testing.T) {
	each(t, []string{"tcp", "shm"}, func(t *testing.T, provider string) {
		line := "fi_rma_pingpong -o read -I 100b -S 64 --timeout 1 -p " + provider
		server, address := serve(t, line)
		client := ours(t, blocking(line+" "+address))
		terminal := client.onTerminal()
		client.Await(terminal, `(?s)(64: \d+% of 100b iterations, \d+ s left.*){5}`)
		client.Signal(unix.SIGINT)
		client.exits(130)
		server.exits(107).says("peer")
	})
}

// onTerminal starts the process with its stderr on a new terminal, and returns what that shows.
func (p *process) onTerminal() *child.Stream {
	p.t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		testenv.Missing(p.t, "no terminal: %v", err)
	}
	var copying sync.WaitGroup
	p.t.Cleanup(func() {
		copying.Wait()
		_ = master.Close()
	})
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)
	}
	if err != nil {
		p.t.Fatal(err)
	}
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		p.t.Fatal(err)
	}
	defer func() { _ = slave.Close() }()
	p.Cmd.Stderr = slave
	copying.Go(func() { _, _ = io.Copy(&p.Stderr, master) })
	return &p.start().Stderr
}

func TestInterrupt(t *testing.T) {
	t.Run("waiting server", func(t *testing.T) {
		server, _ := serve(t, "fi_rdm_pingpong")
		server.Signal(unix.SIGINT)
		server.exits(130).says("interrupted")
	})
	t.Run("local run", func(t *testing.T) {
		plot := filepath.Join(t.TempDir(), "plot.svg")
		p := ours(t, blocking("fi_rdm_tagged_bw --local --plot "+plot+endless)).start()
		p.Await(&p.Stdout, "bytes")
		server := p.localServer()
		p.Signal(unix.SIGINT)
		p.exits(130).says("interrupted")
		if _, err := os.Stat(plot); err != nil {
			t.Errorf("the finished rows were not drawn: %v", err)
		}
		if unix.Kill(server, 0) == nil {
			t.Error("the server outlived its client")
		}
	})
}

// localServer returns the id of the one process that p has started.
func (p *process) localServer() (pid int) {
	p.t.Helper()
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Pid()))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		if _, err := fmt.Sscan(string(text), &pid); err == nil {
			return pid
		}
	}
	testenv.Missing(p.t, "/proc does not list children")
	return 0
}

func TestLocalServerDies(t *testing.T) {
	t.Parallel()
	p := ours(t, blocking("fi_msg_pingpong --local"+endless)).start()
	p.Await(&p.Stdout, "bytes")
	if err := unix.Kill(p.localServer(), unix.SIGKILL); err != nil {
		t.Fatal(err)
	}
	p.exits(107).says("peer")
}

func TestPinCore(t *testing.T) {
	t.Parallel()
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	core := 0
	for !allowed.IsSet(core) {
		core++
	}
	server, _ := serve(t, fmt.Sprint("fi_msg_bw --pin-core ", core))
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", server.Pid()))
	if len(threads) < 2 {
		t.Fatalf("found the threads %v", threads)
	}
	for _, thread := range threads {
		if status, err := os.ReadFile(thread); err != nil || !strings.Contains(string(status), fmt.Sprintf("Cpus_allowed_list:\t%d\n", core)) {
			t.Errorf("%s is not pinned: %v\n%s", thread, err, status)
		}
	}
}
