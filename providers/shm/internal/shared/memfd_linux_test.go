package shared

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestMapSharesWhatCreateMade(t *testing.T) {
	const size = 1 << 16
	fd, mine, err := Create("test", size)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { Unmap(mine); _ = unix.Close(fd) }()
	theirs, err := Map(fd, size)
	if err != nil {
		t.Fatal(err)
	}
	defer Unmap(theirs)
	if mine[size-1] = 7; theirs[size-1] != 7 {
		t.Error("a write did not reach the other mapping")
	}
	if Discard(mine); theirs[size-1] != 0 {
		t.Error("Discard left the page")
	}
	if unix.Ftruncate(fd, 0) == nil {
		t.Error("the memfd can shrink")
	}
	if _, err := Map(fd, 2*size); !errors.Is(err, ErrUnsafe) {
		t.Errorf("Map beyond the end: %v", err)
	}
}

func TestMapRefusesWhatCouldShrink(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	unsealed, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(unsealed) }()
	for name, fd := range map[string]int{"a file": int(file.Fd()), "an unsealed memfd": unsealed} {
		if err := unix.Ftruncate(fd, 4096); err != nil {
			t.Fatal(err)
		}
		if _, err := Map(fd, 4096); !errors.Is(err, ErrUnsafe) {
			t.Errorf("Map of %s: %v", name, err)
		}
	}
}
