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
// Every rank must make the same collective calls in the same order, with the same root, sizes and
// types. Calls on one group must not overlap: [Group.Start] runs them in the background, and [Group.Split] makes
// groups that are independent. They use a private endpoint, so they never meet the application's messages.
//
// # Failure
//
// When a rank dies, leaves too early, makes a call that is wrong or does not match, or has its context end inside a
// collective, the job's groups are broken. Every rank's calls then fail with a [Failure] that names the ranks at fault.
// It matches [fabric.ErrUnreachable] for a rank that is missing or gone, [fabric.ErrRejected] for one that
// does not belong, [fabric.ErrInvalid] for such a call, and [fabric.ErrAborted] when a rank gave up.
package group
