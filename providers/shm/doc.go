// Package shm is the shared-memory provider, for the processes of one Linux host. Import it for its effect:
//
//	import _ "github.com/go-ofi/gofabric/providers/shm"
//
// # Names
//
// A name is "shm://" and a word, or host:port where the host is this one. All of this host's addresses mean
// the same, and the ports are the provider's own, apart from TCP's.
//
// # How it works
//
// Peers meet on a Unix socket, check each other's user, and pass sealed memfds. Each direction then has a
// ring, and an eventfd wakes a peer that says it sleeps. Long messages are copied straight between the two
// processes, half by each, where the system allows that, and otherwise go through the ring. Memory from
// Domain.Alloc is mapped by the peers that access it. Nothing is kept in /dev/shm, and all memory goes back
// to the system however the processes end.
//
// # Settings
//
//   - FI_SHM_DIR: a folder for the sockets, for containers that share no network namespace.
//   - FI_SHM_ALLOW_UIDS: other users that this process may talk to.
//   - FI_SHM_DISABLE_CMA: never call process_vm_readv or process_vm_writev.
package shm

const providerName = "shm"
