package fabric

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/driver"
)

func TestProviderLists(t *testing.T) {
	for _, c := range []struct{ hint, env, want string }{
		{"", " SHM , Tcp,, shm", "shm tcp"},
		{"", `"shm tcp"`, "shm tcp"},
		{"tcp,shm", "shm,tcp", "tcp shm"},
		{"tcp,shm", "^ tcp", "shm"},
		{"^udp,shm", "udp,verbs,shm,tcp", "verbs tcp"},
		{"ofi", "ofi:efa,tcp", "ofi:efa"},
		{"ofi:efa", "OFI", "ofi:efa"},
		{"ofi:efa", "^ofi", ""},
		{"tcp", "shm", ""},
	} {
		t.Setenv("FI_PROVIDER", c.env)
		choice, err := newChoice(c.hint)
		var got []string
		for _, candidate := range choice.candidates() {
			if choice.objection(candidate) == nil {
				got = append(got, candidate.String())
			}
		}
		if strings.Join(got, " ") != c.want || err != nil {
			t.Errorf("%+v gave %v, %v", c, got, err)
		}
	}
}

func TestBadProviderLists(t *testing.T) {
	for _, value := range []string{"^", "tcp^", "tcp|shm", ":efa", "\x1b[2J"} {
		t.Setenv("FI_PROVIDER", value)
		_, err := GetInfo(t.Context(), Hints{})
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "FI_PROVIDER=") || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%q gave %v", value, err)
		}
	}
}

func TestEveryProviderGivesItsReason(t *testing.T) {
	t.Setenv("FI_PROVIDER", "tpc")
	_, err := GetInfo(t.Context(), Hints{})
	if !errors.Is(err, ErrNoProvider) || !strings.Contains(err.Error(), "tpc") {
		t.Fatalf("the error is %v", err)
	}
	lines := strings.Split(err.Error(), "\n")
	for _, r := range driver.Registered() {
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "  "+r.Name) }) {
			t.Errorf("%s is missing from:\n%v", r.Name, err)
		}
	}
}
