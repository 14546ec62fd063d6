package stress

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// wantStats waits until ep's queues and connections are as in want, whose totals are ignored.
func wantStats(t *testing.T, ep *fabric.Endpoint, want fabric.Stats) {
	t.Helper()
	var diff string
	defer func() {
		if diff != "" {
			t.Logf("-want +got:\n%s", diff)
		}
	}()
	eventually(t, "Stats shows it", func() bool {
		got := ep.Stats()
		got.MessagesSent, got.BytesSent, got.MessagesReceived, got.BytesReceived = 0, 0, 0, 0
		diff = cmp.Diff(want, got)
		return diff == ""
	})
}

func TestStatsShowWhyAJobIsStuck(t *testing.T) {
	onEachProvider(t, func(t *testing.T, provider string) {
		sender := open(t, provider, fabric.EndpointAttr{PeerTimeout: patience})
		receiver := open(t, provider, fabric.EndpointAttr{PeerBytes: 1000, PeerEnvelopes: 3})
		name := receiver.Name()
		to := insert(t, sender, name)

		// The tags differ: a receive and a message both wait.
		ok(t, receiver.Post(&fabric.Op{Kind: fabric.OpRecvTagged, Tag: 1}))
		ok(t, sender.Post(&fabric.Op{Kind: fabric.OpSendTagged, Tag: 2, Peer: to, Buf: noise[:600]}))
		wantStats(t, receiver, fabric.Stats{RxPosted: 1, KeptMessages: 1, KeptBytes: 600, Peers: 1, Connections: 1, Connects: 1})

		// Nobody receives: two sends are beyond the credit in bytes, and one beyond that in messages too.
		for range 3 {
			ok(t, sender.PostSend(noise[:600], to, nil))
		}
		wantStats(t, sender, fabric.Stats{TxPending: 3, TxWaiting: 3, TxWaitingBytes: 1800, Peers: 1, Connections: 1, Connects: 1})
		wantStats(t, receiver, fabric.Stats{RxPosted: 1, KeptMessages: 3, KeptBytes: 600, Peers: 1, Connections: 1, Connects: 1})
		for range 3 {
			_, err := receiver.Recv(bounded(t), make([]byte, 600), av.Any)
			ok(t, err)
		}

		// The peer is not there: it is being dialled.
		ok(t, receiver.Close())
		wantStats(t, sender, fabric.Stats{Peers: 1, Connects: 1})
		ok(t, sender.PostSend(nil, to, nil))
		wantStats(t, sender, fabric.Stats{TxPending: 1, Peers: 1, Dialling: 1, Connects: 1})

		open(t, provider, fabric.EndpointAttr{Source: name})
		wantStats(t, sender, fabric.Stats{Peers: 1, Connections: 1, Connects: 2, Reconnects: 1})
		if s := sender.Stats(); s.MessagesSent != 5 || s.BytesSent != 2400 {
			t.Errorf("want 5 messages and 2400 bytes sent; got %+v", s)
		}
	})
}

func TestUnknownSettingsDrawOneWarning(t *testing.T) {
	misspelt := map[string]string{"FI_TCP_IFACES": "FI_TCP_IFACE", "FI_PROVIDR": "FI_PROVIDER", "FI_TCP_PORT_LOW": "FI_TCP_PORT", "fi_log_level": "FI_LOG_LEVEL"}
	env := []string{"FI_LOG_LEVEL=", "FI_TCP_TX_SIZE=1", "FI_MR_CACHE_MONITOR=disabled", "FI_OFI_RXM_BUFFER_SIZE=1", "FI_EFA_IFACE=x", "FI_NET_IFACE=lo"}
	for name := range misspelt {
		env = append(env, name+"=1")
	}
	p := start(t, nil, local("tcp"), env...)
	p.kill()
	log := p.Stderr.String()
	for name, nearest := range misspelt {
		if !strings.Contains(log, "name="+name+" nearest="+nearest) {
			t.Errorf("%s drew no warning that suggests %s", name, nearest)
		}
	}
	if lines := strings.Count(log, "\n"); lines != len(misspelt) {
		t.Errorf("want %d lines, and none about C libfabric's own settings; got %d", len(misspelt), lines)
	}
}
