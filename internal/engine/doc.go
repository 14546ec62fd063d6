// Package engine is the operations, written once for every link: posting, rendezvous, remote access and
// completion. It does no I/O of its own. Matching, credit, sessions and peers have packages below it.
//
// A message's way is:
//
//	post.go      accepts it, and sends it at once if nothing is in its way
//	schedule.go  otherwise picks its turn, within its credit
//	send.go      makes frames of it, for session/output.go to hand to the link
//	deliver.go   decodes them at the other end
//	message.go   finds its receive, or keeps it for one that receive.go posts later
//	transfer.go  takes in its chunks, if it has any
//	answer.go    is back at the sender, for acknowledgements and clearances
//
// fromdevice.go and todevice.go stage device memory.
// access.go is the target of remote accesses, to the memory of region.go. Operations end early in cancel.go,
// stall.go, loss.go and shutdown.go. Everything runs under the domain's lock.
package engine
