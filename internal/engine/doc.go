// Package engine holds the protocols, written once for every link: all that a user can observe of peers,
// matching, allowances, rendezvous, remote access and completion. It does no I/O of its own.
//
// A message's path is:
//
//	post.go      accepts it, and sends it at once if nothing is in its way
//	schedule.go  otherwise picks its turn, within the credit of credit.go
//	send.go      cuts it into frames for the link
//	arrive.go    is the link's sink at the other end
//	message.go   finds its receive, or keeps it for one that receive.go posts later
//	answer.go    is back at the sender, for acknowledgements and grants
//
// access.go is the target of remote accesses, to the memory of region.go. Connections start in dial.go and
// attach.go, get their names in peer.go, are watched in liveness.go, and end in loss.go and shutdown.go.
//
// Everything runs under the domain's lock. What a sink learns is acted on after the transport's Poll, by
// conn.service, so that the engine and a link never call each other back.
package engine
