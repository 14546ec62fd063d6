package fabric

import (
	"strings"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

// Hints say what a program needs (the arguments of fi_getinfo). The zero value asks for an RDM
// endpoint on the best interface of the best provider.
type Hints struct {
	// Provider is a list to try in order, such as "tcp", "shm,tcp" or "ofi:efa", or one to avoid,
	// such as "^verbs". FI_PROVIDER, in the same form, narrows it.
	Provider string
	Type     EndpointType
	// Caps are the capabilities that the provider must have.
	Caps Caps
	// Domain is an interface, an RDMA device, an address or a subnet such as "10.1.0.0/16".
	Domain string
	// Source is the endpoint's own address: "host:port", "host", ":port" or a full name.
	Source string
	// Dest is a peer to reach. Its scheme picks the provider, and its route the interface.
	Dest string
	// DomainAttr and EndpointAttr are what [Open] uses. Nil means the defaults. TLS implies [CapTLS].
	DomainAttr   *DomainAttr
	EndpointAttr *EndpointAttr
}

// Info is one way to meet the hints (fi_info): a provider, and a domain of it.
type Info struct {
	// Provider is a name for Hints.Provider.
	Provider string
	// Fabric names the network, and Domain this host's way into it. On tcp they are a subnet and an
	// interface.
	Fabric, Domain string
	// Source is where endpoints and listeners bind unless they are given their own.
	Source string
	// Dest is Hints.Dest.
	Dest string
	Type EndpointType
	Caps Caps

	// InjectSize is the most bytes that can be injected.
	InjectSize int
	// MaxMsgSize is the most bytes in a message, a write or a read.
	MaxMsgSize int
	// MaxPrivateData is the most bytes that Dial, Accept and Reject carry (FI_OPT_CM_DATA_SIZE).
	MaxPrivateData int
	// MaxAtomicSize is the most bytes that one atomic works on.
	MaxAtomicSize int
	// MaxPieces is the most remote pieces in one access (rma_iov_limit).
	MaxPieces int
	// RemoteDataSize is how many of the low bytes of Op.Data arrive (cq_data_size).
	RemoteDataSize int
}

// RawName returns the bytes that fi_getname gives for name, which must hold a numeric address. They
// are what a C peer passes to fi_av_insert.
func (i Info) RawName(name string) ([]byte, error) {
	p, err := i.provider()
	if err != nil {
		return nil, err
	}
	raw, err := p.RawName(i.inner(), name)
	return raw, fault.Wrap(i.Provider, "raw name", "", err)
}

// ParseName is the inverse of RawName: it reads what a C peer got from fi_getname.
func (i Info) ParseName(raw []byte) (string, error) {
	p, err := i.provider()
	if err != nil {
		return "", err
	}
	name, err := p.ParseName(i.inner(), raw)
	return name, fault.Wrap(i.Provider, "parse name", "", err)
}

func (i Info) provider() (driver.Provider, error) {
	name, _, _ := strings.Cut(i.Provider, ":")
	r, ok := driver.Lookup(name)
	if !ok || r.Provider == nil {
		return nil, fault.Invalid("this Info, for provider %q, did not come from GetInfo", i.Provider)
	}
	return r.Provider, nil
}

func (i Info) inner() driver.Info {
	return driver.Info{
		Provider: i.Provider, Fabric: i.Fabric, Domain: i.Domain, Source: i.Source, Dest: i.Dest,
		Type: driver.EndpointType(i.Type), Caps: driver.Caps(i.Caps),
		Limits: driver.Limits{
			InjectSize: i.InjectSize, MaxMsgSize: i.MaxMsgSize, MaxPrivateData: i.MaxPrivateData,
			MaxAtomicSize: i.MaxAtomicSize, MaxPieces: i.MaxPieces, RemoteDataSize: i.RemoteDataSize,
		},
	}
}

func publicInfo(i driver.Info) Info {
	return Info{
		Provider: i.Provider, Fabric: i.Fabric, Domain: i.Domain, Source: i.Source, Dest: i.Dest,
		Type: EndpointType(i.Type), Caps: Caps(i.Caps),
		InjectSize: i.InjectSize, MaxMsgSize: i.MaxMsgSize, MaxPrivateData: i.MaxPrivateData,
		MaxAtomicSize: i.MaxAtomicSize, MaxPieces: i.MaxPieces, RemoteDataSize: i.RemoteDataSize,
	}
}
