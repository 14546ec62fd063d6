// Package verbs is the provider for RDMA adapters: InfiniBand, RoCE and iWARP. Importing it registers it.
//
// It needs Linux, cgo, the headers of libibverbs and librdmacm, and the build tag verbs:
//
//	go build -tags verbs
//
// In any other build, asking for it gives an error that says so. Names are verbs://address:port, where
// the address is that of a network interface on the adapter. See docs/verbs.md.
package verbs

const scheme = "verbs"
