package fabric_test

import (
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

func TestSpinComesFromTheAttributeOrElseTheEnvironment(t *testing.T) {
	t.Setenv("FI_SPIN", "200 us")
	for given, want := range map[time.Duration]time.Duration{0: 200 * time.Microsecond, -1: -1, time.Second: time.Second} {
		ep := must(fabric.Open(t.Context(), fabric.Hints{Provider: "tcp", Source: "127.0.0.1", DomainAttr: &fabric.DomainAttr{Spin: given}}))
		got := ep.Domain().Attr().Spin
		if err := ep.Close(); err != nil || got != want {
			t.Errorf("%v gives %v, and Close says %v", given, got, err)
		}
	}
}
