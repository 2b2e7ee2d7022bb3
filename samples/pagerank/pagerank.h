#ifndef PAGERANK_H
#define PAGERANK_H

#include <stddef.h>

/* Compressed sparse rows: row i is entries start[i] to start[i+1]-1 of col and val. */
typedef struct {
    int n;
    int *start;
    int *col;
    double *val;
} Csr;

void *allocate(size_t count, size_t size);
Csr make_link_matrix(int pages);
void free_matrix(Csr *a);

void multiply(const Csr *a, const double *x, double *y);
double power_step(const Csr *a, double damping, double *rank, double *work);

#endif
