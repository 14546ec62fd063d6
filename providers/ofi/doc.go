// Package ofi puts gofabric's API on C libfabric, which brings fabrics such as EFA, Slingshot and
// PSM3. Import it for its side effect, and build on Linux with cgo and -tags ofi:
//
//	import _ "github.com/go-ofi/gofabric/providers/ofi"
//
// A provider of C is asked for as "ofi:efa", or as "efa" if gofabric has none of that name. The bridge
// adds nothing to C's wire protocols, so its peers may be C programs, and it promises only what C can
// keep: see Info.Caps.
package ofi

// scheme is the provider's name, and starts the names of its endpoints.
const scheme = "ofi"
