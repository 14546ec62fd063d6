package udp

import (
	"context"
	"net"
	"net/netip"
	"strconv"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/progress"
)

var errNoConnections = fault.New(fault.ErrUnsupported, "udp has no connections, only DGRAM endpoints; use tcp for MSG")

type domain struct {
	info      driver.Info
	loop      *progress.Loop
	transport transport
	scratch   []byte // see room
}

func openDomain(info driver.Info) (*domain, error) {
	d := &domain{info: info, loop: progress.New()}
	var err error
	if d.transport, err = newTransport(d.loop); err != nil {
		return nil, err
	}
	d.loop.Drive(d.transport, d.transport.mode())
	return d, nil
}

func (d *domain) Loop() *progress.Loop { return d.loop }

func (d *domain) Resolve(ctx context.Context, name string) (string, error) {
	a, err := netaddr.Peer(ctx, scheme, name)
	if err == nil {
		a, err = numericZone(a)
	}
	return netaddr.Format(scheme, a), err
}

// numericZone gives a link-local address the one spelling that the system reports senders in.
func numericZone(a netip.AddrPort) (netip.AddrPort, error) {
	zone := a.Addr().Zone()
	if zone == "" {
		return a, nil
	}
	if _, err := strconv.ParseUint(zone, 10, 32); err == nil {
		return a, nil
	}
	iface, err := net.InterfaceByName(zone)
	if err != nil {
		return a, fault.Invalid("the zone %q is no interface of this host", zone)
	}
	return netip.AddrPortFrom(a.Addr().WithZone(strconv.Itoa(iface.Index)), a.Port()), nil
}

func (*domain) Dial(context.Context, string, []byte, driver.EndpointAttr) (driver.Endpoint, []byte, error) {
	return nil, nil, errNoConnections
}

func (*domain) Accept(p connreq.Pending, _ []byte, _ driver.EndpointAttr) (driver.Endpoint, error) {
	p.Refuse(errNoConnections.Error())
	return nil, errNoConnections
}

// room returns space for one datagram, for those that are not in one piece.
func (d *domain) room() []byte {
	if d.scratch == nil {
		d.scratch = make([]byte, largestDatagram)
	}
	return d.scratch
}

func (d *domain) Close() error {
	d.loop.Lock()
	d.loop.Close()
	d.loop.Unlock()
	return d.transport.close()
}
