/* PageRank of a synthetic web, by power iteration.
 * Style: a CSR matrix with indirect subscripts, and kernels in other source files.
 * Usage: pagerank [pages] [iterations] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "pagerank.h"

int main(int argc, char **argv)
{
    int n = argc > 1 ? atoi(argv[1]) : 200000;
    int iterations = argc > 2 ? atoi(argv[2]) : 500;
    if (n < 8 || iterations < 1) {
        fprintf(stderr, "usage: pagerank [pages >= 8] [iterations >= 1]\n");
        return 2;
    }

    Csr links = make_link_matrix(n);
    double *rank = allocate(n, sizeof(double));
    double *work = allocate(n, sizeof(double));
    for (int i = 0; i < n; i++)
        rank[i] = 1.0 / n;

    double travelled = 0.0;
    for (int it = 0; it < iterations; it++)
        travelled += power_step(&links, 0.95, rank, work);

    double top = 0.0, entropy = 0.0, centre = 0.0;
    for (int i = 0; i < n; i++) {
        top = fmax(top, rank[i]);
        entropy -= rank[i] * log(rank[i]);
        centre += rank[i] * i;
    }
    printf("highest rank  %.12e\n", top);
    printf("entropy       %.12e\n", entropy);
    printf("mean page     %.12e\n", centre);
    printf("summed change %.12e\n", travelled);

    free(rank);
    free(work);
    free_matrix(&links);
    return 0;
}
