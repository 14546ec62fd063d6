package stress

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/fabnet"
)

func TestFabnetDialsFailAsASocketsDo(t *testing.T) {
	if !alone(t, withSilence) {
		return
	}
	newNameServer().set("mixed.test", "127.0.0.2", silent)
	type kind struct{ Unknown, Refused, NoRoute, Timeout bool }
	classify := func(_ net.Conn, err error) kind {
		lookup, _ := errors.AsType[*net.DNSError](err)
		return kind{lookup != nil && lookup.IsNotFound, errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ENETUNREACH), os.IsTimeout(err)}
	}
	for addr, want := range map[string]kind{
		"absent.test:80": {Unknown: true}, "127.0.0.1:80": {Refused: true}, "10.1.0.1:80": {NoRoute: true},
		silent + ":80": {Timeout: true}, "mixed.test:80": {Timeout: true},
	} {
		limit := patience
		if want.Timeout {
			limit = 20 * time.Millisecond
		}
		for range 20 { // a socket and its context race to see the deadline
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			if diff := cmp.Diff(want, classify(fabnet.Config{}.Dial(ctx, addr))); diff != "" {
				t.Errorf("%s: %s", addr, diff)
			}
			cancel()
		}
	}
}
