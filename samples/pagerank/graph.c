/* A synthetic web in which most links are local and a few go anywhere. */
#include <stdio.h>
#include <stdlib.h>

#include "pagerank.h"

#define MIN_LINKS 4
#define MAX_LINKS 28
#define SITE_SIZE 2000

static unsigned int seed = 1998;

static int random_below(int limit)
{
    seed = seed * 1664525u + 1013904223u;
    return (int)((seed >> 8) % limit);
}

void *allocate(size_t count, size_t size)
{
    void *p = calloc(count, size);
    if (!p) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    return p;
}

/* Row i lists the pages that link to page i, each weighted by one over its number of links. */
Csr make_link_matrix(int pages)
{
    Csr a;
    a.n = pages;
    a.start = allocate(pages + 1, sizeof(int));
    for (int i = 0; i < pages; i++)
        a.start[i + 1] = a.start[i] + MIN_LINKS + random_below(MAX_LINKS - MIN_LINKS + 1);

    int links = a.start[pages];
    int *outgoing = allocate(pages, sizeof(int));
    a.col = allocate(links, sizeof(int));
    a.val = allocate(links, sizeof(double));
    for (int i = 0; i < pages; i++) {
        for (int k = a.start[i]; k < a.start[i + 1]; k++) {
            int reach = random_below(10) == 0 ? pages : SITE_SIZE;
            a.col[k] = (i + random_below(reach)) % pages;
            outgoing[a.col[k]]++;
        }
    }
    for (int k = 0; k < links; k++)
        a.val[k] = 1.0 / outgoing[a.col[k]];
    free(outgoing);
    return a;
}

void free_matrix(Csr *a)
{
    free(a->start);
    free(a->col);
    free(a->val);
}
