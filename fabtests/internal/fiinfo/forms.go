package fiinfo

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// entry is text in lines of "key: value".
type entry struct{ strings.Builder }

// add writes keys and values, which alternate, at one depth.
func (e *entry) add(depth int, pairs ...any) {
	for i := 0; i+1 < len(pairs); i += 2 {
		line := fmt.Sprintf("%*s%v: %v", 4*depth, "", pairs[i], pairs[i+1])
		e.WriteString(cli.Printable(strings.TrimRight(line, " ")) + "\n")
	}
}

func (e *entry) block(name string, pairs ...any) {
	e.add(1, name, "")
	e.add(2, pairs...)
}

func summary(i fabric.Info) string {
	var e entry
	e.add(0, "provider", i.Provider)
	e.add(1, "fabric", i.Fabric, "domain", i.Domain, "version", version(), "type", endpointType(i), "protocol", protocol(i))
	return e.String()
}

// dump has those of libfabric's keys that mean something here, in its order, and then our own.
func dump(i fabric.Info) string {
	var e entry
	e.add(0, "fi_info", "")
	e.add(1, "caps", capabilityList(i.Caps), "mode", "[  ]", "addr_format", "FI_"+addressFormat(i),
		"src_addr", address(i.Source), "dest_addr", address(i.Dest))
	e.block("fi_tx_attr", "inject_size", i.InjectSize, "rma_iov_limit", i.MaxPieces)
	e.block("fi_ep_attr", "type", endpointType(i), "protocol", protocol(i), "max_msg_size", i.MaxMsgSize, "msg_prefix_size", 0)
	e.block("fi_domain_attr", "name", i.Domain, "threading", "FI_THREAD_SAFE", "progress", "FI_PROGRESS_AUTO",
		"mr_mode", "[  ]", "cq_data_size", i.RemoteDataSize)
	e.block("fi_fabric_attr", "name", i.Fabric, "prov_name", i.Provider, "prov_version", version(), "api_version", apiVersion)
	e.block("gofabric", "caps", i.Caps, "max_private_data", i.MaxPrivateData, "max_atomic_size", i.MaxAtomicSize)
	return "---\n" + e.String()
}

func endpointType(i fabric.Info) string { return "FI_EP_" + i.Type.String() }

// protocol names the wire protocol where it is one of libfabric's.
func protocol(i fabric.Info) string {
	switch {
	case i.Provider == "tcp" && i.Type == fabric.MSG:
		return "FI_PROTO_SOCK_TCP"
	case i.Provider == "tcp":
		return "FI_PROTO_XNET"
	case i.Provider == "udp":
		return "FI_PROTO_UDP"
	}
	return "FI_PROTO_UNSPEC"
}

func socketAddress(name string) (a netip.AddrPort, format string) {
	scheme, rest, hasScheme := strings.Cut(name, "://")
	if !hasScheme {
		rest = scheme
	}
	a, err := netip.ParseAddrPort(rest)
	switch {
	case err != nil || scheme == "shm":
		return a, formatString
	case a.Addr().Is4():
		return a, formatIPv4
	}
	return a, formatIPv6
}

func addressFormat(i fabric.Info) string {
	_, format := socketAddress(i.Source)
	return format
}

func address(name string) string {
	if a, format := socketAddress(name); format != formatString {
		return "fi_" + strings.ToLower(format) + "://" + a.String()
	}
	if name == "" {
		return "(null)"
	}
	return name
}
