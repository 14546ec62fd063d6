package auto

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

// capFlows gives each flow of eth0 a rate of its own, unless two have ports that are alike.
func capFlows(t testing.TB, h *netns.Host, rate string) {
	script := "qdisc del dev eth0 root\nqdisc add dev eth0 root handle 1: htb\n"
	for class := 1; class <= 128; class++ {
		script += fmt.Sprintf("class add dev eth0 parent 1: classid 1:%d htb rate %s burst 128kb quantum 60000\n", class, rate) +
			fmt.Sprintf("filter add dev eth0 parent 1: protocol ip u32 match ip sport %d 0xfe flowid 1:%d\n", 2*class-2, class)
	}
	p := child.New(t, nil, h.Inside("tc", "-batch", "-")...)
	p.Cmd.Stdin = strings.NewReader(script)
	p.Start().Output()
}

// BenchmarkCards is the rate of one stream of 4 MiB sends, as a multiple of tcp's on the same hosts.
func BenchmarkCards(b *testing.B) {
	for name, rates := range map[string][]string{
		"two": {"1gbit", "1gbit"}, "two-and-a-slow-one": {"1gbit", "1gbit", "20mbit"}, "capped-flows": {"2gbit"},
	} {
		b.Run(name, func(b *testing.B) {
			h := hosts(b, rates...)
			if name == "capped-flows" {
				capFlows(b, h[0], "200mbit")
			}
			rate := func(provider string) float64 {
				sender, receiver := stream(b, h[0], h[1], bulk, "FI_PROVIDER="+provider)
				defer sender.Kill()
				first, began := receiver.await("a message arrives", func(r report) bool { return r.Received > 0 }), time.Now()
				time.Sleep(3 * time.Second)
				return float64(receiver.ask("").Received-first.Received) * bulk * 8 / 1e6 / time.Since(began).Seconds()
			}
			var own, plain float64
			for b.Loop() {
				own, plain = own+rate(providerName), plain+rate(tcp)
			}
			b.ReportMetric(own/float64(b.N), "Mbit/s")
			b.ReportMetric(own/plain, "x-tcp")
		})
	}
}
