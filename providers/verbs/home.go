//go:build verbs && cgo && linux

package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/settings"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// home is where a domain lives: an IP address on an active port of an RDMA device.
type home struct {
	netaddr.Address
	device string
	port   int
	tos    int // or -1
	rank   int // 0 for InfiniBand, since an Ethernet port beside it is seldom meant for RDMA
}

func (h home) String() string {
	return fmt.Sprintf("%v on %s (%s:%d)", h.IP(), h.Interface, h.device, h.port)
}

func (h home) subnet() string { return h.Prefix.Masked().String() }

// isPlaceholder reports whether ip stands for this host without being an address that a device can have.
func isPlaceholder(ip netip.Addr) bool { return !ip.IsValid() || ip.IsUnspecified() || ip.IsLoopback() }

// substitute puts h's address in a placeholder's stead.
func (h home) substitute(a netip.AddrPort) netip.AddrPort {
	if isPlaceholder(a.Addr()) {
		return netip.AddrPortFrom(h.IP(), a.Port())
	}
	return a
}

// bind returns an ID at a local address, which must be on h's device.
func (h home) bind(local netip.AddrPort) (*rdma.ID, error) {
	id, err := newID()
	if err != nil {
		return nil, err
	}
	if h.tos >= 0 { // a listener passes it on to its connections
		err = id.SetTOS(h.tos)
	}
	if err == nil {
		err = id.Bind(local)
	}
	switch {
	case errors.Is(err, syscall.ENODEV), errors.Is(err, syscall.EADDRNOTAVAIL):
		err = fault.Invalid("%v is on no RDMA device here (%w); this domain has %v", local.Addr(), err, h)
	case err != nil:
		err = fmt.Errorf("binding %v: %w", local, fault.Remedy(err))
	case id.Device() != h.device:
		err = fault.Invalid("%v is on RDMA device %s, and this domain has %v; put it in Hints.Source", local.Addr(), id.Device(), h)
	default:
		return id, nil
	}
	id.Close()
	return nil, err
}

func newID() (*rdma.ID, error) {
	id, err := rdma.NewID()
	switch {
	case errors.Is(err, syscall.EMFILE):
		return nil, fmt.Errorf("opening rdma_cm: %w", fault.Remedy(err))
	case err != nil:
		return nil, fmt.Errorf("opening /dev/infiniband/rdma_cm: %w; run modprobe rdma_ucm, and give a container that file", err)
	}
	return id, nil
}

var errNoDevice = errors.New("there is no RDMA device; `rdma link` lists the kernel's, each needs its library " +
	"(on Debian, ibverbs-providers), and a container needs /dev/infiniband")

// findHomes lists all that can be used, best first, or says why there is none.
func findHomes() ([]home, error) {
	devices, err := rdma.Devices()
	if len(devices) == 0 {
		if errors.Is(err, syscall.EMFILE) {
			return nil, fault.Remedy(err)
		}
		return nil, errNoDevice
	}
	table, err := netaddr.Local()
	if err != nil {
		return nil, err
	}
	var homes []home
	for _, address := range table {
		at := home{Address: address, rank: 1}
		if at.IP().IsLoopback() || at.IP().Zone() != "" { // a zone means nothing to another host
			continue
		}
		if at.device, at.port, err = deviceOf(at.IP()); err != nil {
			return nil, err
		}
		i := slices.IndexFunc(devices, func(d rdma.Device) bool { return d.Name == at.device })
		if i < 0 || at.port < 1 || at.port > len(devices[i].Ports) {
			continue
		}
		t, err := newTuning(devices[i])
		if err != nil {
			return nil, err
		}
		if port := devices[i].Ports[at.port-1]; port.Active && t.suffices() {
			if at.tos = t.tos; port.InfiniBand {
				at.rank = 0
			}
			homes = append(homes, at)
		}
	}
	if len(homes) == 0 {
		return nil, errors.New("no RDMA port is usable" + idlePorts(devices, nil))
	}
	slices.SortStableFunc(homes, func(a, b home) int { return cmp.Compare(a.rank, b.rank) })
	return homes, nil
}

func isOwnAddress(ip netip.Addr) bool {
	table, _ := netaddr.Local()
	return table.Has(ip)
}

// deviceOf asks the kernel, which alone knows of bonds, VLANs and partitions. The name is "" if there is none.
func deviceOf(ip netip.Addr) (name string, port int, err error) {
	id, err := newID()
	if err != nil {
		return "", 0, err
	}
	defer id.Close()
	if id.Bind(netip.AddrPortFrom(ip, 0)) == nil {
		name, port = id.Device(), id.Port()
	}
	return name, port, nil
}

// idlePorts says, for an error, why each port that has none of the homes is of no use.
func idlePorts(devices []rdma.Device, homes []home) (text string) {
	for _, d := range devices {
		if t, _ := newTuning(d); !t.suffices() {
			text += "; " + d.Name + " lacks reliable connections or RDMA reads, so try the provider ofi"
			continue
		}
		for i, port := range d.Ports {
			if slices.ContainsFunc(homes, func(h home) bool { return h.device == d.Name && h.port == i+1 }) {
				continue
			}
			remedy := "has no IP address, so give its network interface one"
			if !port.Active {
				remedy = "is " + port.State + ", so check its cable and bring its network interface up"
				if port.InfiniBand {
					remedy += ", and check that a subnet manager runs"
				}
			}
			text += fmt.Sprintf("; %s port %d %s", d.Name, i+1, remedy)
		}
	}
	return text
}

// choose keeps the homes that the hints allow, or else the settings, with that which leads to h.Dest first.
func choose(ctx context.Context, all []home, h driver.Hints, source netip.Addr) ([]home, error) {
	type filter struct{ origin, text string }
	var filters []filter
	if !isPlaceholder(source) {
		filters = append(filters, filter{"Source", source.String()})
	}
	if h.Domain != "" {
		filters = append(filters, filter{"Hints.Domain", h.Domain})
	}
	if len(filters) == 0 {
		filters = []filter{{ifaceSetting.Name, ifaceSetting.Text()}, {deviceSetting.Name, deviceSetting.Text()}}
	}
	homes := slices.Clone(all)
	for _, f := range filters {
		if homes = slices.DeleteFunc(homes, func(at home) bool { return f.text != "" && !at.matches(f.text) }); len(homes) == 0 {
			devices, _ := rdma.Devices()
			return nil, fault.Invalid("%s %q is on no active RDMA device; there is %s%s", f.origin, f.text, list(all), idlePorts(devices, all))
		}
	}
	return towards(ctx, homes, h.Dest)
}

// towards keeps the home that the route to dest leaves by, or else those of its IP version.
func towards(ctx context.Context, homes []home, dest string) ([]home, error) {
	peer, err := netaddr.Source(ctx, scheme, dest)
	if err != nil || isPlaceholder(peer.Addr()) {
		return homes, err
	}
	var table netaddr.Table
	for _, at := range homes {
		table = append(table, at.Address)
	}
	routed, err := table.Discover(ctx, driver.Info{Provider: scheme}, driver.Hints{Dest: peer.Addr().String()}, settings.Setting{})
	return slices.DeleteFunc(homes, func(at home) bool {
		return !slices.ContainsFunc(routed, func(i driver.Info) bool { return i.Domain == at.Interface && i.Fabric == at.subnet() })
	}), err
}

func list(homes []home) string {
	var texts []string
	for _, at := range homes {
		texts = append(texts, at.String())
	}
	return strings.Join(texts, ", ")
}

// matches reports whether a list names h's device, its port, its interface, its address or a subnet of that.
func (h home) matches(list string) bool {
	own := []string{h.device, h.device + ":" + strconv.Itoa(h.port), h.Interface, h.IP().String()}
	return slices.ContainsFunc(strings.Split(list, ","), func(item string) bool {
		item = strings.TrimSpace(item)
		subnet, _ := netip.ParsePrefix(item)
		return subnet.Contains(h.IP()) || slices.ContainsFunc(own, func(name string) bool { return strings.EqualFold(name, item) })
	})
}
