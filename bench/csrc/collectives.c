/*
 * Times MPI_Barrier, an in-place MPI_Allreduce or MPI_Reduce_scatter_block, which sum doubles. BYTES is the
 * whole vector, which has at least one element for each rank when it is scattered. Ranks take the two CPUs in turn.
 *
 * usage: mpiexec -n N collectives barrier|allreduce|reducescatter BYTES WARMUP ITERATIONS CPU0 CPU1
 */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi.h>

static void require(int ok, const char *what)
{
	if (!ok) {
		fprintf(stderr, "%s\n", what);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

int main(int argc, char **argv)
{
	int rank, ranks;
	cpu_set_t cpus;
	double start = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	require(argc == 7, "usage: mpiexec -n N collectives OPERATION BYTES WARMUP ITERATIONS CPU0 CPU1");
	CPU_ZERO(&cpus);
	CPU_SET(atoi(argv[5 + rank % 2]), &cpus);
	require(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "cannot pin this rank");

	int scatter = strcmp(argv[1], "reducescatter") == 0;
	int count = atoi(argv[2]) / sizeof(double), share = count > ranks ? count / ranks : 1;
	long warmup = atol(argv[3]), iterations = atol(argv[4]);
	double *values = malloc((count + ranks) * sizeof(double)), *own = malloc(share * sizeof(double));

	require(values != NULL && own != NULL, "out of memory");
	for (int i = 0; i < count + ranks; i++)
		values[i] = 1;
	for (long i = 0; i < warmup + iterations; i++) {
		if (i == warmup)
			start = MPI_Wtime();
		if (count == 0)
			MPI_Barrier(MPI_COMM_WORLD);
		else if (scatter)
			MPI_Reduce_scatter_block(values, own, share, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
		else
			MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	}
	if (rank == 0)
		printf("{\"usec\": %f}\n", (MPI_Wtime() - start) * 1e6 / iterations);
	fflush(stdout);
	return MPI_Finalize();
}
