/*
 * Times MPI_Barrier, or for a size above zero an in-place MPI_Allreduce that sums doubles, at two ranks.
 *
 * usage: mpiexec -n 2 collectives BYTES WARMUP ITERATIONS CPU0 CPU1
 */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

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
	require(argc == 6 && ranks == 2, "usage: mpiexec -n 2 collectives BYTES WARMUP ITERATIONS CPU0 CPU1");
	CPU_ZERO(&cpus);
	CPU_SET(atoi(argv[4 + rank]), &cpus);
	require(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "cannot pin this rank");

	int count = atoi(argv[1]) / sizeof(double);
	long warmup = atol(argv[2]), iterations = atol(argv[3]);
	double *values = calloc(count + 1, sizeof(double));

	require(values != NULL, "out of memory");
	for (long i = 0; i < warmup + iterations; i++) {
		if (i == warmup)
			start = MPI_Wtime();
		if (count == 0)
			MPI_Barrier(MPI_COMM_WORLD);
		else
			MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	}
	if (rank == 0)
		printf("{\"usec\": %f}\n", (MPI_Wtime() - start) * 1e6 / iterations);
	fflush(stdout);
	return MPI_Finalize();
}
