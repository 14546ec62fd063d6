// Package all imports every provider, so that FI_PROVIDER can pick any of them:
//
//	import _ "github.com/go-ofi/gofabric/providers/all"
//
// A provider that is not built in, or not possible on this system, says so when it is asked for.
package all
