/* Linked with stepper.c for an MPI program. Before it starts, each rank passes a large message on,
   and reads its neighbour's memory directly if they share a node, as MPI does for such messages. */

#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* Open MPI's own, since its headers need not be installed. */
extern char ompi_mpi_comm_world[], ompi_mpi_info_null[], ompi_mpi_byte[];
int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Barrier(void *);
int MPI_Comm_rank(void *, int *), MPI_Comm_size(void *, int *);
int MPI_Comm_split_type(void *, int, int, void *, void **);
int MPI_Sendrecv(void *, int, void *, int, int, void *, int, void *, int, int, void *, void *);

enum { SHARED = 0, BYTES = 1 << 22 };
static char sent[BYTES], received[BYTES];

__attribute__((constructor)) static void meet(void) {
    int rank, size;
    void *node;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(ompi_mpi_comm_world, &rank);
    setenv("SLURM_PROCID", rank ? "1" : "0", 1);
    MPI_Comm_split_type(ompi_mpi_comm_world, SHARED, 0, ompi_mpi_info_null, &node);
    MPI_Comm_rank(node, &rank);
    MPI_Comm_size(node, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    long own[] = {getpid(), (long)sent}, other[2];
    sent[BYTES - 1] = 1;
    void *byte = ompi_mpi_byte;
    MPI_Sendrecv(own, sizeof own, byte, next, 0, other, sizeof own, byte, previous, 0, node, NULL);
    MPI_Sendrecv(sent, BYTES, byte, next, 1, received, BYTES, byte, previous, 1, node, NULL);
    struct iovec here = {received, BYTES}, there = {(void *)other[1], BYTES};
    if (!received[BYTES - 1] || process_vm_readv(other[0], &here, 1, &there, 1, 0) != BYTES) {
        perror("no single copy");
        exit(5);
    }
    MPI_Barrier(node);
    MPI_Finalize();
}
