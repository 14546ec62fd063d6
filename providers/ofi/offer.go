//go:build ofi && linux && cgo

package ofi

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// injectSize is our own, since injects are copied here and then sent like any message.
const injectSize = 4096

// traits are what a provider of C does, and fi_getinfo does not say.
type traits struct {
	// software runs on sockets or shared memory, where gofabric's own providers do better.
	software bool
	// local names its endpoints with strings, and reaches this host alone. The target of a read writes
	// into the initiator's memory, and may do so after the initiator has closed.
	local bool
	// falseAtomics are advertised, but are absent, faulty, or only for a few operations on one word.
	falseAtomics bool
	noCancel     bool
	// noPeek is set unless Peek, Claim and Discard all work, on messages of any size.
	noPeek bool
	// falseTags are advertised, but a message that came early is matched without the receive's Ignore.
	falseTags bool
	// emptyHangs never confirms the delivery of an empty transfer.
	emptyHangs bool
	// restless has a wait object that stays ready while a message waits for its receive.
	restless bool
	// opaque has addresses that say nothing of IP, and that it chooses itself.
	opaque bool
	// deaf has a wait object that is signalled only while its queue is being read.
	deaf bool
	// shySource reports a good message as FI_EADDRNOTAVAIL, until this end has sent to its source.
	shySource bool
	// falseData is advertised, but is refused in fi_writemsg.
	falseData bool
	// ownKeys ties regions to endpoints. With keys of ours, one can be made before its endpoint, and outlive it.
	ownKeys bool
	// rdmaCM connects through rdma_cm, and reports work completions of verbs.
	rdmaCM bool
	// privateData is FI_OPT_CM_DATA_SIZE, which cannot be asked before there is an endpoint.
	privateData int
}

// core returns "tcp" for "tcp;ofi_rxm".
func core(provider string) string {
	name, _, _ := strings.Cut(strings.ToLower(provider), ";")
	return name
}

func isLocal(provider string) bool { return core(provider) == "shm" || core(provider) == "sm2" }

func traitsOf(provider string) traits {
	layered := strings.Contains(provider, ";")
	old := libfabric.Before(1, 18)
	switch core(provider) {
	case "tcp":
		return traits{software: true, falseAtomics: !layered, noPeek: layered, restless: old, privateData: 256}
	case "net":
		return traits{software: true, falseAtomics: !layered, noPeek: true, privateData: 256}
	case "udp", "sockets":
		return traits{software: true, noPeek: true, privateData: 256}
	case "shm", "sm2":
		return traits{software: true, local: true, noPeek: libfabric.Before(2, 0), falseAtomics: old, falseTags: old, emptyHangs: old}
	case "verbs":
		return traits{falseAtomics: !layered, noCancel: !layered, noPeek: true, rdmaCM: true, privateData: 55}
	case "psm2", "psm3":
		return traits{opaque: true, deaf: true, shySource: true, falseAtomics: true, noPeek: layered} // some fail on floats
	case "cxi":
		return traits{opaque: true, falseData: true, ownKeys: true}
	case "efa", "opx", "ucx":
		return traits{opaque: true, noPeek: layered}
	}
	return traits{noPeek: layered}
}

var endpointTypes = [...]libfabric.EndpointType{driver.RDM: libfabric.RDM, driver.MSG: libfabric.MSG, driver.DGRAM: libfabric.DGRAM}

// offer is the most that one provider of C gives for a type of endpoint.
type offer struct {
	traits
	kind    driver.EndpointType
	query   libfabric.Query
	domains []libfabric.Attrs
}

// remembered holds answers that depend only on the library and the hardware, and that take many calls of
// fi_getinfo.
type remembered[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]V
}

func (r *remembered[K, V]) get(key K, ask func() (answer V, final bool)) V {
	r.mu.Lock()
	defer r.mu.Unlock()
	answer, final := r.answers[key]
	if final {
		return answer
	}
	if answer, final = ask(); final {
		if r.answers == nil {
			r.answers = make(map[K]V)
		}
		r.answers[key] = answer
	}
	return answer
}

var surveys remembered[libfabric.Query, []string]

// survey lists, in C's order, the providers that answer to a name, which may be empty.
func survey(variant string, t driver.EndpointType) []string {
	q := libfabric.Query{Provider: variant, Type: endpointTypes[t]}
	return surveys.get(q, func() (found []string, final bool) {
		_, _ = libfabric.GetInfo(q, func(a *libfabric.Attrs) bool { // a refusal is an empty list
			if !slices.Contains(found, a.Provider) {
				found = append(found, a.Provider)
			}
			return false
		})
		return found, len(found) > 0
	})
}

// findOffer returns the first offer under a name that has the capabilities, or else the first of all.
func findOffer(variant string, t driver.EndpointType, caps driver.Caps) (*offer, error) {
	var first *offer
	for _, name := range survey(variant, t) {
		o := &offer{traits: traitsOf(name), kind: t, query: bargain(name, t, caps&driver.CapAtomic != 0)}
		if o.domains = domainsOf(o.query); len(o.domains) == 0 {
			continue
		}
		if caps&^o.caps(&o.domains[0]) == 0 {
			return o, nil
		}
		if first == nil {
			first = o
		}
	}
	if first == nil {
		return nil, fmt.Errorf("libfabric %s in C has no provider %q with %s endpoints and a device on this host; "+
			"its fi_info lists what it has, and FI_LOG_LEVEL=info says why not", libfabric.Version(), variant, typeNames[t])
	}
	return first, nil
}

var typeNames = [...]string{driver.RDM: "RDM", driver.MSG: "MSG", driver.DGRAM: "DGRAM"}

// domainsOf leaves out what C layers over the provider in order to meet the query.
func domainsOf(q libfabric.Query) (found []libfabric.Attrs) {
	_, _ = libfabric.GetInfo(q, func(a *libfabric.Attrs) bool { // a refusal is an empty list
		if a.Provider == q.Provider {
			found = append(found, *a)
		}
		return false
	})
	return found
}

type bargainKey struct {
	provider     string
	kind         driver.EndpointType
	atomicsFirst bool
}

var bargains remembered[bargainKey, libfabric.Query]

// bargain asks for one thing after another, and keeps each that is granted. C enables only what is asked
// for, and some providers give either atomics or ordered writes.
func bargain(provider string, t driver.EndpointType, atomicsFirst bool) libfabric.Query {
	return bargains.get(bargainKey{provider, t, atomicsFirst}, func() (libfabric.Query, bool) {
		q := haggle(provider, t, atomicsFirst)
		return q, len(domainsOf(q)) > 0
	})
}

func haggle(provider string, t driver.EndpointType, atomicsFirst bool) libfabric.Query {
	q := libfabric.Query{Provider: provider, Type: endpointTypes[t], Caps: libfabric.Msg, OwnKeys: traitsOf(provider).ownKeys}
	try := func(when bool, caps libfabric.Flags, order libfabric.Order) {
		more := q
		more.Caps, more.Order = q.Caps|caps, q.Order|order
		if when && more != q && len(domainsOf(more)) > 0 {
			q = more
		}
	}
	reliable := t != driver.DGRAM
	atomics := reliable && !traitsOf(provider).falseAtomics
	try(reliable, 0, libfabric.SendAfterSend)
	try(t == driver.RDM && !traitsOf(provider).falseTags, libfabric.Tagged, 0) // on MSG it needs a shared receive context
	try(reliable, libfabric.RMA, 0)
	try(atomics && atomicsFirst, libfabric.Atomic, 0)
	try(reliable, 0, libfabric.AllAfterWrite)
	try(reliable, 0, libfabric.WriteAfterWrite)
	try(atomics, libfabric.Atomic, 0)
	try(t == driver.RDM, libfabric.DirectedRecv, 0)
	try(t != driver.MSG, libfabric.Source, 0)
	try(isLocal(provider), libfabric.RMAEvent, 0)
	// Unless asked for data, PSM3 lists a second layout of tags under the same names, and a process can have only one.
	withData := q
	if withData.DataSize = 4; traitsOf(provider).shySource && len(domainsOf(withData)) > 0 {
		return withData
	}
	return q
}

func (o *offer) caps(a *libfabric.Attrs) driver.Caps {
	caps := driver.CapMsg
	add := func(c driver.Caps, holds bool) {
		if holds {
			caps |= c
		}
	}
	granted := func(f libfabric.Flags) bool { return o.query.Caps&f != 0 }
	reliable := o.query.Order&libfabric.SendAfterSend != 0
	add(driver.CapTagged, granted(libfabric.Tagged))
	add(driver.CapPeek, granted(libfabric.Tagged) && !o.noPeek)
	add(driver.CapRMA, granted(libfabric.RMA))
	add(driver.CapRMAPieces, granted(libfabric.RMA) && a.MaxPieces > 1)
	add(driver.CapAtomic, granted(libfabric.Atomic))
	add(driver.CapDirectedRecv, granted(libfabric.DirectedRecv) || o.kind == driver.MSG)
	// C names only senders that were inserted, so a MSG endpoint alone knows them all.
	add(driver.CapSource, o.kind == driver.MSG)
	add(driver.CapRemoteData, a.DataSize > 0 && !a.DataTakesReceive && !o.falseData)
	add(driver.CapFence, reliable)
	add(driver.CapCancel, !o.noCancel)
	add(driver.CapRemoteComm, !o.local)
	add(driver.CapReliable, reliable)
	return caps
}

// describe returns the Info of a domain, without its Source.
func (o *offer) describe(variant string, a *libfabric.Attrs) driver.Info {
	info := driver.Info{
		Provider: scheme + ":" + variant, Fabric: a.Fabric, Domain: a.Domain, Type: o.kind, Caps: o.caps(a),
		Limits: driver.Limits{InjectSize: min(injectSize, a.MaxMsgSize), MaxMsgSize: a.MaxMsgSize},
	}
	if o.kind == driver.MSG {
		info.MaxPrivateData = o.privateData
	}
	if info.Caps&driver.CapRMA != 0 {
		info.MaxPieces = max(a.MaxPieces, 1)
	}
	if info.Caps&driver.CapRemoteData != 0 {
		info.RemoteDataSize = min(a.DataSize, 8)
	}
	if info.Caps&driver.CapAtomic != 0 {
		// C tells only an open endpoint, which checks each atomic. Software has room for this much.
		info.MaxAtomicSize = 8
		if o.software || o.rdmaCM {
			info.MaxAtomicSize = 1024
		}
	}
	return info
}
