package group

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

// hydra returns MPICH's mpiexec, by the name that another MPI does not take over.
func hydra(t *testing.T) string { return jobs.Need(t, "mpiexec.hydra", "mpich") }

// mpiexec runs a job on this host. The launcher's own connection stays on loopback.
func mpiexec(t *testing.T, env []string, args ...string) *jobs.Process {
	t.Helper()
	return jobs.Start(t, env, append([]string{hydra(t), "-launcher", "fork", "-localhost", "127.0.0.1", "-hosts", "127.0.0.1"}, args...)...)
}

func TestMpiexec(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		for _, size := range []int{1, 5} {
			out := mpiexec(t, nil, "-n", fmt.Sprint(size), jobs.Self(t), "check").Output()
			for rank := range size {
				if want := fmt.Sprintf("rank %d of %d at %s://", rank, size, strings.Replace(os.Getenv("FI_PROVIDER"), "auto", "tcp", 1)); strings.Count(out, want) != 1 {
					t.Errorf("the job did not print %q once:\n%s", want, out)
				}
			}
		}
	})
}

func TestMpiexecNamesTheCulprit(t *testing.T) {
	self := jobs.Self(t)
	for says, odd := range map[string][]string{
		"rank 2 of 4 is missing":     {"true"},
		`is from another job, "odd"`: {"env", "GOFABRIC_JOB=odd", self, "check"},
		`uses provider "shm"`:        {"env", "FI_PROVIDER=shm", self, "check"},
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			env := []string{"FI_PROVIDER=tcp"}
			if len(odd) == 1 {
				env = append(env, "JOIN_LIMIT=2s")
			}
			args := append(append([]string{"-n", "2", self, "check", ":", "-n", "1"}, odd...), ":", "-n", "1", self, "check")
			if stdout, stderr, err := mpiexec(t, env, args...).Wait(); err == nil || strings.Count(stderr, says) < 3 {
				t.Errorf("the job ended with %v:\n%s%s", err, stdout, stderr)
			}
		})
	}
}

// hosts returns n hosts on one switch, at 10.7.0.1 and up, each with a bridge that leads nowhere.
func hosts(t *testing.T, n int) []*netns.Host {
	t.Helper()
	network, all := netns.NewSwitch(t), make([]*netns.Host, n)
	for i := range all {
		all[i] = netns.NewHost(t)
		all[i].AddBridge("docker0", "172.17.0.1/16")
		network.Plug(all[i], "eth0", fmt.Sprintf("10.7.0.%d/24", i+1))
	}
	return all
}

// onDefaults leaves it to each rank to find the interface that the others can reach.
var onDefaults = []string{"FI_PROVIDER=tcp", "SOURCE="}

func TestMpiexecAcrossHosts(t *testing.T) {
	launcher, all := hydra(t), hosts(t, 3)
	ssh := "#!/bin/sh\nwhile [ \"${1#-}\" != \"$1\" ]; do shift; done\nhost=$1\nshift\ncase $host in\n"
	for i, h := range all {
		ssh += fmt.Sprintf("10.7.0.%d) exec %s \"$*\" ;;\n", i+1, strings.Join(h.Command("sh", "-c").Args, " "))
	}
	path := filepath.Join(t.TempDir(), "ssh")
	must(t, os.WriteFile(path, []byte(ssh+"esac\nexit 1\n"), 0o700))

	out := jobs.Start(t, onDefaults, all[0].Command(launcher, "-launcher", "ssh", "-launcher-exec", path, "-localhost", "10.7.0.1",
		"-hosts", "10.7.0.1,10.7.0.2,10.7.0.3", "-n", "5", jobs.Self(t), "check").Args...).Output()
	for rank := range 5 {
		if want := fmt.Sprintf("rank %d of 5 at tcp://10.7.0.%d:", rank, rank%3+1); !strings.Contains(out, want) {
			t.Errorf("the job did not print %q:\n%s", want, out)
		}
	}
}

func TestRootAcrossHosts(t *testing.T) {
	var ranks []*jobs.Process
	for rank, h := range hosts(t, 3) {
		env := append([]string{"MASTER_ADDR=10.7.0.1", "MASTER_PORT=29500", "WORLD_SIZE=3", fmt.Sprint("RANK=", rank)}, onDefaults...)
		ranks = append(ranks, jobs.Start(t, env, h.Command(jobs.Self(t), "check").Args...))
	}
	for rank, p := range ranks {
		if got, want := p.Output(), fmt.Sprintf("rank %d of 3 at tcp://10.7.0.%d:", rank, rank+1); !strings.HasPrefix(got, want) {
			t.Errorf("a rank printed %q, want %q", got, want)
		}
	}
}
