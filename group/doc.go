// Package group starts a job of N processes with one call, and gives it a barrier and collectives.
//
//	ep, err := fabric.Open(ctx, fabric.Hints{})
//	g, err := group.Join(ctx, ep, group.Config{})
//	defer g.Close()
//	err = ep.Send(ctx, []byte("Hello"), g.Addr((g.Rank()+1)%g.Size()))
//	err = group.Allreduce(ctx, g, values, group.Sum)
//
// It has no launcher of its own. Ranks meet through the PMI-1 protocol of MPICH's mpiexec and of Slurm's
// srun --mpi=pmi2, or at a root address. See [Config].
//
// # Collectives
//
// Every rank must make the same collective calls in the same order, with the same root and sizes. Calls on
// one group run one at a time. They use a private endpoint, so they never meet the application's messages.
//
// # Failure
//
// When a rank dies, leaves too early, makes a call that does not match, or has its context end inside a
// collective, the group is broken. Every rank's calls then fail with an error that names that rank. The
// error matches [fabric.ErrUnreachable] for a rank that is missing or gone, [fabric.ErrRejected] for one that
// does not belong, [fabric.ErrInvalid] for a mismatched call, and [fabric.ErrAborted] for one that gave up.
package group
