package fabtests_test

import (
	"errors"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
)

// These are the rules of libfabric that are about tcp alone, or about several providers.

func openTCP(t *testing.T, source string) (*fabric.Endpoint, error) {
	t.Helper()
	ep, err := fabric.Open(t.Context(), fabric.Hints{Provider: "tcp", Source: source})
	if err == nil {
		t.Cleanup(func() { _ = ep.Close() })
	}
	return ep, err
}

func mustOpenTCP(t *testing.T, source string) *fabric.Endpoint {
	t.Helper()
	ep, err := openTCP(t, source)
	if err != nil {
		t.Fatal(err)
	}
	return ep
}

func namesSetting(t *testing.T, err error, setting string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), setting) {
		t.Errorf("got %v, want an error that names %s", err, setting)
	}
}

func TestNameForms(t *testing.T) {
	ep := mustOpenTCP(t, "fi_sockaddr_in://127.0.0.1:0")
	for _, name := range []string{"fi_sockaddr_in://127.0.0.1:7471", "TCP://localhost:7471", "127.0.0.1:7471"} {
		if a, err := ep.AV().Insert(t.Context(), name); err != nil || a.String() != "tcp://127.0.0.1:7471" {
			t.Errorf("%s gave %v, %v", name, a, err)
		}
	}
}

func TestProviderOrder(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "shm needs Linux")
	}
	for list, want := range map[string]string{
		"": "tcp", "SHM, tcp": "shm", "tcp,shm": "tcp", "^tcp,verbs,ofi": "shm",
		`["shm", "tcp"]`: "shm", "“shm”": "shm", "shm,tcp,": "shm", "shm;": "shm", "shm\r": "shm",
	} {
		t.Setenv("FI_PROVIDER", list)
		if found, err := fabric.GetInfo(t.Context(), fabric.Hints{}); err != nil || found[0].Provider != want {
			t.Errorf("FI_PROVIDER=%s gave %v, %v; want %s first", list, found, err, want)
		}
	}
}

func TestLogLevel(t *testing.T) {
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	for level, logs := range map[string]bool{"": false, "warn": false, "trace": false, "Info": true, "debug": true, "FI_LOG_INFO": true, "0": false} {
		log, err := os.Create(t.TempDir() + "/log")
		if err != nil {
			t.Fatal(err)
		}
		os.Stderr = log
		t.Setenv("FI_LOG_LEVEL", level)
		ep := mustOpenTCP(t, "127.0.0.1:0")
		self, err := ep.AV().Insert(t.Context(), ep.Name())
		err = errors.Join(err, ep.Send(t.Context(), nil, self), ep.Close(), log.Close())
		text, _ := os.ReadFile(log.Name())
		if err != nil || strings.Contains(string(text), "connected") != logs || !logs && len(text) > 0 {
			t.Errorf("FI_LOG_LEVEL=%s logged %q; the error is %v", level, text, err)
		}
	}
	t.Setenv("FI_LOG_LEVEL", "loud")
	_, err := openTCP(t, "127.0.0.1:0")
	namesSetting(t, err, "FI_LOG_LEVEL")
}

func TestInterfaceSetting(t *testing.T) {
	loopback := mustOpenTCP(t, "127.0.0.1:0").Info().Domain
	t.Setenv("FI_TCP_IFACE", loopback)
	found, err := fabric.GetInfo(t.Context(), fabric.Hints{Provider: "tcp"})
	if err != nil {
		t.Fatal(err)
	}
	for _, info := range found {
		if info.Domain != loopback {
			t.Errorf("FI_TCP_IFACE=%s gave %+v", loopback, info)
		}
	}
	t.Setenv("FI_TCP_IFACE", "nonesuch0")
	_, err = fabric.GetInfo(t.Context(), fabric.Hints{Provider: "tcp"})
	namesSetting(t, err, "FI_TCP_IFACE")
}

func TestSharedMemoryUsersWithThousands(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "shm needs Linux")
	}
	t.Setenv("FI_SHM_ALLOW_UIDS", "1,000")
	_, err := fabric.Open(t.Context(), fabric.Hints{Provider: "shm"})
	namesSetting(t, err, "FI_SHM_ALLOW_UIDS")
}

func TestPortRange(t *testing.T) {
	freePort := func(ep *fabric.Endpoint) string {
		_, port, _ := net.SplitHostPort(strings.TrimPrefix(ep.Name(), "tcp://"))
		_ = ep.Close()
		return port
	}
	first, second := mustOpenTCP(t, "127.0.0.1:0"), mustOpenTCP(t, "127.0.0.1:0")
	only, other := freePort(first), freePort(second)
	t.Setenv("FI_TCP_PORT_LOW_RANGE", only)
	t.Setenv("FI_TCP_PORT_HIGH_RANGE", only)
	for source, want := range map[string]string{"0": only, other: other} {
		if name := mustOpenTCP(t, "127.0.0.1:"+source).Name(); name != "tcp://127.0.0.1:"+want {
			t.Errorf("asking for port %s gave %s, want port %s", source, name, want)
		}
	}
	_, err := openTCP(t, "127.0.0.1:0")
	namesSetting(t, err, "FI_TCP_PORT_")
	t.Setenv("FI_TCP_PORT_HIGH_RANGE", "1")
	_, err = openTCP(t, "127.0.0.1:0")
	namesSetting(t, err, "FI_TCP_PORT_HIGH_RANGE")
}
