//go:build variants

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestAcrossArchitectures(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "qemu-user needs Linux")
	}
	arch, emulator := "arm64", "qemu-aarch64"
	if runtime.GOARCH == arch {
		arch, emulator = "amd64", "qemu-x86_64"
	}
	emulated := []string{jobs.Need(t, emulator, "qemu-user"), filepath.Join(t.TempDir(), "echo")}
	build := exec.Command(jobs.Need(t, "go", "golang"), "build", "-o", emulated[1], ".")
	build.Env = append(os.Environ(), "GOARCH="+arch, "CGO_ENABLED=0", "GOFLAGS=")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	native := []string{jobs.Self(t)}
	for _, provider := range []string{"tcp", "shm"} {
		t.Setenv("FI_PROVIDER", provider)
		t.Run(provider+"/"+arch+" server", func(t *testing.T) { echoBetween(t, emulated, native) })
		t.Run(provider+"/"+arch+" client", func(t *testing.T) { echoBetween(t, native, emulated) })
	}
}
