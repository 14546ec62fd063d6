// Package fabnet gives [net.Conn] and [net.Listener] over any provider, so that HTTP, gRPC or any other
// stream protocol moves to shared memory or RDMA by changing the line that listens or dials.
//
//	import _ "github.com/go-ofi/gofabric/providers/all"
//
//	l, err := fabnet.Config{Provider: "shm"}.Listen(ctx, "localhost:8080")
//	c, err := fabnet.Config{Provider: "shm"}.Dial(ctx, "localhost:8080")
//
// Both ends must use this package and the same provider.
//
// Connections behave as those of package net do. Errors are [*net.OpError]s, and match
// [os.ErrDeadlineExceeded], [net.ErrClosed], ECONNREFUSED, ECONNRESET or EPIPE where TCP's would. A deadline
// that expires loses no byte and leaves the connection usable. Write blocks when the peer has about
// 1 MiB unread. A connection also has the method CloseWrite() error of [net.TCPConn].
//
// No kernel sends on behalf of a process that has exited, so call Close before exiting. It waits for up to a
// second until the peer holds all that was written, and after that goes on in the background.
package fabnet
