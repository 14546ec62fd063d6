package fiinfo

import (
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// capability is one of libfabric's, by its name without FI_, and what it takes of ours.
type capability struct {
	name  string
	needs fabric.Caps
}

var capabilities = []capability{
	{"MSG", fabric.CapMsg}, {"RMA", fabric.CapRMA}, {"TAGGED", fabric.CapTagged}, {"ATOMIC", fabric.CapAtomic},
	{"READ", fabric.CapRMA}, {"WRITE", fabric.CapRMA}, {"RECV", 0}, {"SEND", 0},
	{"REMOTE_READ", fabric.CapRMA}, {"REMOTE_WRITE", fabric.CapRMA}, {"MULTI_RECV", fabric.CapMultiRecv},
	{"REMOTE_CQ_DATA", fabric.CapRemoteData}, {"MORE", 0}, {"PEEK", fabric.CapPeek}, {"FENCE", fabric.CapFence},
	{"LOCAL_COMM", 0}, {"REMOTE_COMM", fabric.CapRemoteComm}, {"RMA_EVENT", fabric.CapRMAEvent},
	{"SOURCE", fabric.CapSource}, {"DIRECTED_RECV", fabric.CapDirectedRecv}, {"HMEM", fabric.CapDeviceMemory},
}

const (
	formatSocket = "SOCKADDR"
	formatIPv4   = "SOCKADDR_IN"
	formatIPv6   = "SOCKADDR_IN6"
	formatString = "ADDR_STR"
)

var (
	absentCapabilities = []string{"MULTICAST", "COLLECTIVE", "TRIGGER", "SOURCE_ERR", "SHARED_AV", "NAMED_RX_CTX"}
	modeNames          = []string{"CONTEXT", "CONTEXT2", "MSG_PREFIX", "ASYNC_IOV", "RX_CQ_DATA"}
	formatNames        = []string{
		formatSocket, formatIPv4, formatIPv6, formatString, "FORMAT_UNSPEC", "SOCKADDR_IB", "ADDR_MLX", "ADDR_PSMX2", "ADDR_EFA",
	}
)

// find returns the known name that a user means, or "".
func find(name string, known []string) string {
	if i := slices.IndexFunc(known, func(k string) bool { return cli.SameWord(k, name) }); i >= 0 {
		return known[i]
	}
	return ""
}

func unknown(flag, name string, known []string) error {
	return cli.Fail(cli.StatusInvalid, "%s: %q is none of FI_%s", flag, name, strings.Join(known, ", FI_"))
}

func (q *query) readNames(caps, modes, endpoint string) (err error) {
	for _, name := range cli.Items(modes) {
		if find(name, modeNames) == "" {
			return unknown("-m", name, modeNames)
		}
	}
	switch format := find(q.addressFormat, formatNames); {
	case q.addressFormat == "" || format == "FORMAT_UNSPEC":
		q.addressFormat = ""
	case format != "":
		q.addressFormat = format
	default:
		return unknown("-a", q.addressFormat, formatNames)
	}
	if endpoint != "" && !cli.SameWord(endpoint, "unspec") {
		i := slices.IndexFunc(allTypes, func(t fabric.EndpointType) bool { return cli.SameWord(t.String(), endpoint) })
		if i < 0 {
			return unknown("-t", endpoint, []string{"EP_RDM", "EP_MSG", "EP_DGRAM", "EP_UNSPEC"})
		}
		q.types = allTypes[i : i+1]
	}
	for _, name := range cli.Items(caps) {
		needs, err := readCapability(name)
		if err != nil {
			return err
		}
		q.hints.Caps |= needs
	}
	return nil
}

// readCapability takes libfabric's names, and those that fabric.Caps prints.
func readCapability(name string) (fabric.Caps, error) {
	var known []string
	for _, c := range capabilities {
		if cli.SameWord(c.name, name) {
			return c.needs, nil
		}
		known = append(known, c.name)
	}
	for own := fabric.Caps(1); own != 0; own <<= 1 {
		if cli.SameWord(own.String(), name) {
			return own, nil
		}
	}
	if absent := find(name, absentCapabilities); absent != "" {
		return 0, cli.Fail(cli.StatusNoData, "%s: gofabric has no FI_%s", noData, absent)
	}
	return 0, unknown("-c", name, known)
}

func capabilityList(caps fabric.Caps) string {
	var names []string
	for _, c := range capabilities {
		if caps&c.needs == c.needs {
			names = append(names, "FI_"+c.name)
		}
	}
	return "[ " + strings.Join(names, ", ") + " ]"
}
