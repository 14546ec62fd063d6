package settings_test

import (
	"errors"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/settings"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const name = "FI_TEST_SETTING"

func TestIntegers(t *testing.T) {
	const refused = -1
	for _, c := range []struct {
		text        string
		plain, size int
	}{
		{"", 7, 7}, {`""`, 7, 7}, {"50000", 50000, 50000}, {" '50,000'\r", 50000, 50000}, {"“50 000”,", 50000, 50000}, {"+50_000", 50000, 50000},
		{"1k", refused, 1024}, {"1 KiB", refused, 1024}, {"64 bytes", refused, 64},
		{"50.000", refused, refused}, {"5,0", refused, refused}, {"5000-6000", refused, refused}, {"70,000", refused, refused},
	} {
		t.Setenv(name, c.text)
		for bytes, want := range map[bool]int{false: c.plain, true: c.size} {
			got, err := settings.Setting{Name: name, Type: settings.TypeInteger, Bytes: bytes}.Int(7, 0, 65535)
			if errors.Is(err, settings.ErrBad) {
				got = refused
			}
			if got != want {
				t.Errorf("%q, with Bytes %v: got %d (%v), want %d", c.text, bytes, got, err, want)
			}
		}
	}
}

func TestBooleans(t *testing.T) {
	for text, want := range map[string]bool{"1": true, "ON": true, "'Yes'": true, "y": true, "enabled,": true, "Off;": false, "N": false, "“False”": false} {
		t.Setenv(name, text)
		if got, err := (settings.Setting{Name: name}).Bool(!want); got != want || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestLists(t *testing.T) {
	for _, text := range []string{"lo,Ethernet 2", " lo, Ethernet 2, ", `["lo", "Ethernet 2"]`, "'lo;Ethernet 2'"} {
		t.Setenv(name, text)
		if got := (settings.Setting{Name: name, List: true}).Text(); got != "lo,Ethernet 2" {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestDurations(t *testing.T) {
	s := settings.Setting{Name: name}
	for want, texts := range map[time.Duration][]string{
		0:                {"", "auto", " On ", "default"},
		-1:               {"off", "0", "0us", "None", "never", "-1"},
		time.Millisecond: {"1ms", "1 MS", `"1,000us"`, "1000 µs", "1000usecs", "1 millisecond", "0.001 seconds", "1_000 microseconds"},
	} {
		for _, text := range texts {
			t.Setenv(s.Name, text)
			if got, err := s.Duration(); got != want || err != nil {
				t.Errorf("%q gives %v and %v, not %v", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"1", "200", "1,5ms", "fast", "5 parsecs"} {
		t.Setenv(s.Name, text)
		if got, err := s.Duration(); !errors.Is(err, settings.ErrBad) {
			t.Errorf("%q gives %v and %v", text, got, err)
		}
	}
}
