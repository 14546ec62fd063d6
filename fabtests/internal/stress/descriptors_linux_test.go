package stress

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// Each further descriptor moves the failure to a later step of the handshake.
func onEachShortage(t *testing.T, test func(t *testing.T, provider string, spare int)) {
	t.Parallel()
	onEachProvider(t, func(t *testing.T, provider string) {
		t.Parallel()
		for spare := range map[string]int{"tcp": 2, "shm": 5}[provider] {
			t.Run(fmt.Sprint(spare, "-spare"), func(t *testing.T) { test(t, provider, spare) })
		}
	})
}

const remedy = "ulimit -n"

func TestDiallerOutOfDescriptors(t *testing.T) {
	onEachShortage(t, func(t *testing.T, provider string, spare int) {
		impatient := local(provider)
		impatient.PeerTimeout = time.Second
		client, server := start(t, nil, impatient), start(t, nil, local(provider))
		client.must(order{Verb: starve, Count: spare})
		r := client.ask(order{exchange, server.name, 1})
		if (r.Err != "" || spare == 0) && !strings.Contains(r.Err, remedy) {
			t.Errorf("the error does not give the remedy %q: %s", remedy, r.Err)
		}
		client.must(order{Verb: relieve})
		client.must(order{exchange, server.name, 10})
	})
}

func TestListenerOutOfDescriptors(t *testing.T) {
	onEachShortage(t, func(t *testing.T, provider string, spare int) {
		old, client, server := start(t, nil, local(provider)), start(t, nil, local(provider)), start(t, nil, local(provider))
		old.must(order{exchange, server.name, 1})
		server.must(order{Verb: starve, Count: spare})
		client.Send(order{exchange, server.name, 1})
		eventually(t, "the server logs the remedy, or does without", func() bool {
			return strings.Contains(server.Stderr.String(), remedy) || server.must(order{Verb: inspect}).Stats.Connections == 2
		})
		old.must(order{exchange, server.name, 10})

		server.must(order{Verb: relieve})
		if r := client.next(); r.Count == flowing {
			client.next()
		} else if !strings.Contains(r.Err, remedy) {
			t.Errorf("a dial neither outlasted the shortage, nor was told of it: %s", r.Err)
		}
		client.must(order{exchange, server.name, 10})
	})
}

func TestOpenOutOfDescriptors(t *testing.T) {
	if !alone(t, nil) {
		return
	}
	ok(t, serveAt(t, "").Close()) // for the runtime to open its own
	for _, provider := range []string{"", "shm"} {
		for spare, opened := 0, false; !opened; spare++ {
			hoard, err := hoardDescriptors(spare)
			ok(t, err)
			ep, err := fabric.Open(bounded(t), fabric.Hints{Provider: provider})
			for _, f := range hoard {
				ok(t, f.Close())
			}
			want := cmp.Or(provider, "tcp")
			if opened = err == nil; opened {
				if ep.Info().Provider != want {
					t.Errorf("with %d spare it opened %s", spare, ep.Name())
				}
				ok(t, ep.Close())
			} else if text := err.Error(); !strings.Contains(text, remedy) || !strings.Contains(text, want) {
				t.Errorf("%s with %d spare: %v", want, spare, err)
			}
		}
	}
}
