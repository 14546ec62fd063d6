// Package oob is the listening end of the programs' out-of-band sockets: plain TCP connections beside the
// fabric, on ports that anybody may knock at.
package oob

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"strconv"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	lowPortSetting    = "FI_TCP_PORT_LOW_RANGE"
	highPortSetting   = "FI_TCP_PORT_HIGH_RANGE"
	firstUnprivileged = 1024
)

// Listen is net.Listen, except that port 0 keeps to the tcp provider's range, which is what a firewall lets in.
func Listen(ctx context.Context, network, address string) (l net.Listener, err error) {
	var config net.ListenConfig
	host, port, _ := net.SplitHostPort(address)
	if port != "0" {
		return config.Listen(ctx, network, address)
	}
	low, high, err := portRange()
	if err != nil {
		return nil, err
	}
	if high == 0 {
		return config.Listen(ctx, network, address)
	}
	ports := high - low + 1
	start := rand.N(ports) // or servers that start together would all try the same ports
	for i := range ports {
		if l, err = config.Listen(ctx, network, net.JoinHostPort(host, strconv.Itoa(low+(start+i)%ports))); err == nil {
			return l, nil
		}
	}
	return nil, fmt.Errorf("no port is free from %s=%d to %s=%d: %w", lowPortSetting, low, highPortSetting, high, err)
}

// portRange returns zeros if any port will do.
func portRange() (low, high int, err error) {
	bounds := map[string]*int{lowPortSetting: &low, highPortSetting: &high}
	for _, s := range fabric.Settings() {
		if bound := bounds[s.Name]; bound != nil && s.Value != "" {
			port, err := strconv.ParseUint(s.Value, 10, 16)
			if err != nil {
				return 0, 0, fmt.Errorf("%w: %s=%q: it takes a whole number from 0 to 65535", fabric.ErrInvalid, s.Name, s.Value)
			}
			*bound = int(port)
		}
	}
	if low == 0 && high == 0 {
		return 0, 0, nil
	}
	high = cmp.Or(high, math.MaxUint16)
	if low = cmp.Or(low, min(firstUnprivileged, high)); low > high {
		return 0, 0, fmt.Errorf("%w: %s=%d is below %s=%d", fabric.ErrInvalid, highPortSetting, high, lowPortSetting, low)
	}
	return low, high, nil
}
