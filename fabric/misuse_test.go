package fabric_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

func loopback(t *testing.T) *fabric.Endpoint {
	ep := must(fabric.Open(t.Context(), fabric.Hints{Provider: "tcp", Source: "127.0.0.1"}))
	t.Cleanup(func() { _ = ep.Close() })
	return ep
}

func wantInvalid(t *testing.T, err error, says string) {
	t.Helper()
	if !errors.Is(err, fabric.ErrInvalid) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v; want ErrInvalid, and the words %q", err, says)
	}
}

func TestTokensThatCannotBeCompared(t *testing.T) {
	type marked struct{ _ [0]func() } // as slog.Value is, and every protobuf message
	ep := loopback(t)
	for _, token := range []any{[]byte{1}, marked{}, [1]any{marked{}}, math.NaN()} {
		if err := ep.PostRecv(nil, av.Any, token); err != nil {
			t.Fatal(err)
		}
		if ep.Cancel(token) {
			t.Errorf("a token of type %T was matched", token)
		}
		wantInvalid(t, ep.Post(&fabric.Op{Kind: fabric.OpRecv, Flags: fabric.Peek | fabric.Claim, Token: token}), "comparable")
	}
}

func TestMaxAllocBesideAnEmptyVec(t *testing.T) {
	wantInvalid(t, loopback(t).Post(&fabric.Op{Kind: fabric.OpRecv, Vec: [][]byte{nil}, MaxAlloc: 8}), "MaxAlloc")
}

func TestGettersOfWhatWasNeverOpened(t *testing.T) {
	var ep *fabric.Endpoint
	_, insertErr := ep.AV().Insert(t.Context(), "localhost:1")
	_, txErr := ep.TxCQ().Poll(nil)
	_, rxErr := ep.RxCQ().Poll(nil)
	_, eventErr := ep.EQ().Wait(t.Context())
	_, sharedErr := new(fabric.RecvQueue).CQ().Poll(nil)
	_, requestErr := (*fabric.Listener)(nil).EQ().Wait(t.Context())
	for _, err := range []error{insertErr, txErr, rxErr, eventErr, sharedErr, requestErr, ep.Domain().Fabric().Close()} {
		wantInvalid(t, err, "never opened")
	}
	if ep.Info() != (fabric.Info{}) || ep.Domain().Fabric().Info() != (fabric.Info{}) {
		t.Error("there is an Info")
	}
}
