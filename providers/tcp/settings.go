package tcp

import (
	"errors"
	"math"
	"strconv"

	"github.com/go-ofi/gofabric/internal/settings"
)

var (
	ifaceSetting = settings.Setting{Name: "FI_TCP_IFACE", Type: settings.TypeString, List: true,
		Usage: "The interface, address or subnet to use, or a list of them (default: the best one)"}
	advertiseSetting = settings.Setting{Name: "FI_TCP_ADVERTISE", Type: settings.TypeString,
		Usage: "The host to put in names, if peers reach this one through NAT; the ports stay (default: its own address)"}
	lowPortSetting = settings.Setting{Name: "FI_TCP_PORT_LOW_RANGE", Type: settings.TypeInteger,
		Usage: "The lowest port for a listener that asks for none (default: any)"}
	highPortSetting = settings.Setting{Name: "FI_TCP_PORT_HIGH_RANGE", Type: settings.TypeInteger,
		Usage: "The highest port for a listener that asks for none (default: any)"}
	portableSetting = settings.Setting{Name: "FI_TCP_PORTABLE", Type: settings.TypeBoolean,
		Usage: "Use net.Conn and goroutines on Linux too: slower, but it never spins (default: no)"}
)

// options is the settings that are not about interfaces.
type options struct {
	lowPort, highPort int // zero if the system picks
	portable          bool
}

func readOptions() (o options, err error) {
	const firstUnprivileged = 1024
	var lowErr, highErr error
	o.lowPort, lowErr = lowPortSetting.Int(0, 0, math.MaxUint16)
	o.highPort, highErr = highPortSetting.Int(0, 0, math.MaxUint16)
	o.portable, err = portableSetting.Bool(false)
	switch {
	case lowErr != nil || highErr != nil || o.lowPort == 0 && o.highPort == 0:
	case o.highPort == 0:
		o.highPort = math.MaxUint16
	case o.lowPort == 0:
		o.lowPort = min(firstUnprivileged, o.highPort)
	case o.highPort < o.lowPort:
		highErr = highPortSetting.Bad("a port from " + lowPortSetting.Name + " (" + strconv.Itoa(o.lowPort) + ") to 65535")
	}
	return o, errors.Join(lowErr, highErr, err)
}
