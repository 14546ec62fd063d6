package jobs

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/child"
)

const asProgram = "GOFABRIC_TEST_PROGRAM"

// Main is testenv.Main, except in a process from [Start], where it runs program.
func Main(m *testing.M, program func()) {
	if os.Getenv(asProgram) != "" {
		program()
		os.Exit(0)
	}
	testenv.Main(m)
}

// Self returns the path of the test's binary.
func Self(t testing.TB) string { return child.Self(t) }

// Process is a process of a job.
type Process = child.Process

// Start runs command with env added to the environment. The command is [Self], or one that runs it.
func Start(t testing.TB, env []string, command ...string) *Process {
	t.Helper()
	return child.New(t, append([]string{asProgram + "=1"}, env...), command...).Start()
}

// StartRanks starts size processes of [Self], which meet at a root.
func StartRanks(t testing.TB, size int, args ...string) []*Process {
	t.Helper()
	root := FreeAddress(t)
	ranks := make([]*Process, size)
	for rank := range ranks {
		env := []string{"GOFABRIC_ROOT=" + root, fmt.Sprint("GOFABRIC_RANK=", rank), fmt.Sprint("GOFABRIC_SIZE=", size)}
		ranks[rank] = Start(t, env, append([]string{Self(t)}, args...)...)
	}
	return ranks
}

// Need returns the path of a program that is not Go's, or skips the test as testenv.Missing does.
func Need(t testing.TB, program, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		testenv.Missing(t, "%s is not installed (Debian: %s)", program, debianPackage)
	}
	return path
}
