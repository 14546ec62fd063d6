package group

import (
	"cmp"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
)

// venue is where the ranks meet. Rank 0 listens on port if it can, and else on the first of the spares that is free.
// The others try them all, and the root's greeting says which port it stands in for.
type venue struct {
	host   string
	port   int
	spares []int
	// taken says that the launcher listens on port, and firewalled that it is outside the range that is known to be
	// open, so that rank 0 listens on a spare as well.
	taken, firewalled bool
	// everywhere says to listen on all addresses, since other ranks may have another name for the host.
	everywhere bool
}

const (
	// The spares of a MASTER_PORT lie far apart, where people who count up ports for their jobs do not come.
	masterSpares = 8
	spareStride  = 1009
	firstPort    = 1024
	// rangeSpares is how many ports of a firewall's range are tried.
	rangeSpares = 64
)

func (v venue) address(port int) string { return net.JoinHostPort(v.host, strconv.Itoa(port)) }

func (v venue) String() string { return v.address(v.port) }

func (v venue) ports() []int {
	if v.taken {
		return v.spares
	}
	return append([]int{v.port}, v.spares...)
}

func findVenue(given string, env environment) (v venue, err error) {
	source, root := "Config.Root", unquote(given)
	if root == "" {
		source, root = "GOFABRIC_ROOT", env.word("GOFABRIC_ROOT")
	}
	switch {
	case root != "":
		if v.host, v.port, err = parseRoot(source, root); err == nil && v.port == 0 {
			err = errorf(fabric.ErrInvalid, "%s=%q is not host:port, with a port from 1 to 65535", source, root)
		}
	case env.word("MASTER_ADDR") != "":
		v, err = masterVenue(env)
	default:
		err = errorf(fabric.ErrInvalid, "the ranks have nowhere to meet; set GOFABRIC_ROOT or Config.Root to rank 0's host and a free port")
	}
	if err != nil {
		return v, err
	}
	if _, err := netip.ParseAddr(v.host); err != nil && v.host != "localhost" {
		v.everywhere = true // a host's own name often resolves to loopback there, and to something else elsewhere
	}
	return v, v.keepInRange(env)
}

func masterVenue(env environment) (v venue, err error) {
	if v.host, v.port, err = parseRoot("MASTER_ADDR", env.word("MASTER_ADDR")); err != nil {
		return v, err
	}
	if v.port == 0 || env.word("MASTER_PORT") != "" {
		port, err := env.number("MASTER_PORT", "MASTER_ADDR")
		switch {
		case err != nil:
			return v, err
		case port < 1 || port > math.MaxUint16:
			return v, errorf(fabric.ErrInvalid, "MASTER_PORT=%d is not a port from 1 to 65535", port)
		case v.port != 0 && v.port != port:
			return v, errorf(fabric.ErrInvalid, "MASTER_ADDR has port %d, but MASTER_PORT is %d", v.port, port)
		}
		v.port = port
	}
	// Kubeflow gives rank 0 localhost, and the others its name.
	v.everywhere = env.word("LOCAL_WORLD_SIZE") == "" || env.word("LOCAL_WORLD_SIZE") != env.word("WORLD_SIZE")
	v.taken = strings.EqualFold(env.word("TORCHELASTIC_USE_AGENT_STORE"), "true")
	for i := 1; i <= masterSpares; i++ {
		v.spares = append(v.spares, firstPort+(v.port-firstPort+(i+1)*spareStride)%(math.MaxUint16+1-firstPort))
	}
	return v, nil
}

// keepInRange takes the spares from tcp's range of ports, if it has one. Endpoints pick their ports there at random,
// some before Join is called, so a root inside it needs spares too.
func (v *venue) keepInRange(env environment) error {
	var limits [2]int
	for i, name := range []string{"FI_TCP_PORT_LOW_RANGE", "FI_TCP_PORT_HIGH_RANGE"} {
		if env.word(name) != "" {
			var err error
			if limits[i], err = env.number(name, name); err != nil {
				return err
			}
		}
	}
	high := cmp.Or(limits[1], math.MaxUint16)
	low := cmp.Or(limits[0], min(firstPort, high))
	inside := low <= v.port && v.port <= high
	switch {
	case limits == [2]int{} || !inside && v.spares == nil:
		return nil
	case high < low || high > math.MaxUint16:
		return errorf(fabric.ErrInvalid, "FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE give %d to %d, which is no range of ports", low, high)
	}
	v.spares, v.firewalled = nil, !inside
	for i, count := 0, high-low+1; i < min(count, rangeSpares); i++ {
		v.spares = append(v.spares, low+(v.port+i)%count)
	}
	v.spares = slices.DeleteFunc(v.spares, func(port int) bool { return port == v.port })
	return nil
}

var (
	scheme   = regexp.MustCompile(`(?i)^tcp://`)
	hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)
	dotted   = regexp.MustCompile(`^[\d.]+$`)
	hostList = regexp.MustCompile(`\w\[.*]|[,\s]`)
)

// parseRoot reads a host, and a port if there is one. It refuses what can never resolve, which would be waited for.
func parseRoot(source, text string) (host string, port int, err error) {
	bad := func(why string) (string, int, error) {
		return "", 0, errorf(fabric.ErrInvalid, "%s=%q %s", source, text, why)
	}
	rest := strings.TrimSuffix(scheme.ReplaceAllString(text, ""), "/")
	switch {
	case unexpanded.MatchString(rest):
		return bad("is not an address" + hint(rest))
	case strings.Contains(rest, "://"):
		return bad("has a scheme other than tcp://; ranks meet over TCP on every provider")
	}
	host, portText, splitErr := net.SplitHostPort(rest)
	if splitErr != nil {
		if host = rest; strings.HasPrefix(rest, "[") && strings.HasSuffix(rest, "]") {
			host = rest[1 : len(rest)-1]
		}
	} else if port, _ = strconv.Atoi(strings.TrimSpace(portText)); port < 1 || port > math.MaxUint16 {
		return bad("is not host:port, with a port from 1 to 65535")
	}
	host = strings.TrimSpace(host)
	switch ip, err := netip.ParseAddr(host); {
	case err == nil:
		return ip.String(), port, nil
	case hostList.MatchString(host):
		return bad("names several hosts; give rank 0's alone, as from scontrol show hostnames | head -1")
	case !hostName.MatchString(host) || dotted.MatchString(host):
		return bad("is not host:port, with a host's name or IP address")
	}
	return strings.ToLower(host), port, nil
}
