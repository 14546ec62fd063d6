// Package rpc makes calls over tcp, shm, verbs and auto: a request, a reply, and bulk data that the server
// pulls from the caller's memory or pushes to it by RMA.
//
//	server, err := rpc.Config{}.Listen(ctx, ":7000", map[string]rpc.Handler{"get": get})
//
//	client, err := rpc.Config{}.Dial(ctx, "server:7000")
//	reply, err := client.CallBulk(ctx, "get", key, rpc.Bulk{Recv: pages})
//
// A handler runs at most once for each call, and [ErrNotRun] tells when a repeat is safe. A call that gives up
// returns at once, and its memory is never touched again. Every method is safe for concurrent use.
//
// As with package fabric, the program imports the providers that it wants.
package rpc
