package udp

import "github.com/go-ofi/gofabric/internal/settings"

var ifaceSetting = settings.Setting{
	Name: "FI_UDP_IFACE", Type: settings.TypeString, List: true,
	Usage: "The interface, address or subnet to use (default: the best one)",
}
