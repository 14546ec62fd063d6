package stress

import (
	"fmt"
	"strings"
	"testing"
	"time"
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
