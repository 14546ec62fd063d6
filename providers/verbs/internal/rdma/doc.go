// Package rdma is all the cgo of the verbs provider: a thin layer over libibverbs and librdmacm that
// knows nothing of the protocol. It is empty without the build tag verbs.
//
// Errors are bare errnos. No call waits for a peer, and no C type leaves the package.
package rdma
