// Package fabric is libfabric's model, native in Go: messages, tagged messages, remote memory access and
// atomics over interchangeable providers.
//
//	import _ "github.com/go-ofi/gofabric/providers/all"
//
//	ep, err := fabric.Open(ctx, fabric.Hints{Source: "localhost:4321"})
//	peer, err := ep.AV().Insert(ctx, "localhost:1234")
//	err = ep.Inject(ctx, []byte("Hello"), peer)
//	entry, err := ep.Recv(ctx, buf, av.Any)
//	err = ep.Close()
//
// Providers register themselves when they are imported, and FI_PROVIDER picks among them.
//
// # Objects
//
// [GetInfo] finds a provider, [OpenFabric] opens it, a [Fabric] opens a [Domain], and a domain opens each
// [Endpoint] and [Region] and their queues. [Open] takes all those steps at once. Every attribute's zero
// value is a good default, every method is safe for concurrent use, every Close can be repeated, and
// parents close their children.
//
// # Operations
//
// Methods with plain names block, and return their result: [Endpoint.Send], [Endpoint.Recv] and
// [Endpoint.Do]. Those named Post or Try never block, and complete in a queue of package cq. Either way an
// accepted operation completes exactly once, and its buffer is never touched after that.
//
// No call is needed to make progress: what was accepted goes out, and peers' accesses are served, while the
// program sleeps. A message may be sent before its peer has started, or has posted a receive. [ErrAgain]
// means a full queue and nothing else.
//
// # Names
//
// A name is a string such as "tcp://10.0.0.7:4000" or "shm://cache". "host:port" is valid on every
// provider, so a program runs unchanged under any of them.
package fabric
