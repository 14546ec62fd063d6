package tcp_test

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
)

func TestPortRange(t *testing.T) {
	hints := fabric.Hints{Provider: "tcp", Source: "127.0.0.1"}
	holder := must(fabric.Open(t.Context(), hints))(t)
	name := holder.Name()
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(name, "tcp://"))
	t.Setenv("FI_TCP_PORT_LOW_RANGE", " "+port)
	t.Setenv("FI_TCP_PORT_HIGH_RANGE", port+" ")

	_, err := fabric.Open(t.Context(), hints)
	wantError(t, err, syscall.EADDRINUSE, "no port is free from FI_TCP_PORT_LOW_RANGE="+port)

	must(0, holder.Close())(t)
	if got := open(t, fabric.EndpointAttr{}).Name(); got != name {
		t.Errorf("the endpoint is %s, and the range holds only %s", got, name)
	}
}

func TestBadSettingsSayWhatTheyTake(t *testing.T) {
	for _, c := range []struct{ name, value, takes string }{
		{"FI_TCP_PORT_LOW_RANGE", "many", "0 to 65535"},
		{"FI_TCP_PORT_HIGH_RANGE", "70000", "0 to 65535"},
		{"FI_TCP_PORT_HIGH_RANGE", "1999", "FI_TCP_PORT_LOW_RANGE (2000)"},
		{"FI_TCP_PORTABLE", "perhaps", "on, true or yes"},
		{"FI_TCP_IFACE", "nonesuch0", "127.0.0.1"},
		{"FI_LOG_LEVEL", "loud", "warn, trace, info or debug"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("FI_TCP_PORT_LOW_RANGE", "2000")
			t.Setenv(c.name, c.value)
			_, err := fabric.GetInfo(t.Context(), fabric.Hints{})
			wantError(t, err, fabric.ErrInvalid, c.name+`="`+c.value+`"`)
			wantError(t, err, fabric.ErrInvalid, c.takes)
		})
	}
}
