/* Linked with stepper.c for an MPI program. Before it starts, each rank passes a large message on,
   and reads its neighbour's memory directly if they share a node, as MPI does for such messages. */

#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BYTES = 1 << 22 };
static char sent[BYTES], received[BYTES];

__attribute__((constructor)) static void meet(void) {
    int rank, size;
    MPI_Comm node;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    setenv("SLURM_PROCID", rank ? "1" : "0", 1);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &rank);
    MPI_Comm_size(node, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    long own[] = {getpid(), (long)sent}, other[2];
    sent[BYTES - 1] = 1;
    MPI_Sendrecv(own, 2, MPI_LONG, next, 0, other, 2, MPI_LONG, previous, 0, node, MPI_STATUS_IGNORE);
    MPI_Sendrecv(sent, BYTES, MPI_CHAR, next, 1, received, BYTES, MPI_CHAR, previous, 1, node,
                 MPI_STATUS_IGNORE);
    struct iovec here = {received, BYTES}, there = {(void *)other[1], BYTES};
    if (!received[BYTES - 1] || process_vm_readv(other[0], &here, 1, &there, 1, 0) != BYTES) {
        perror("no single copy");
        exit(5);
    }
    MPI_Barrier(node);
    MPI_Finalize();
}
