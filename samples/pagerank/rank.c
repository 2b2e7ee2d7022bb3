/* The power iteration and its sparse product. */
#include <math.h>

#include "pagerank.h"

void multiply(const Csr *a, const double *x, double *y)
{
    for (int i = 0; i < a->n; i++) {
        double sum = 0.0;
        for (int k = a->start[i]; k < a->start[i + 1]; k++)
            sum += a->val[k] * x[a->col[k]];
        y[i] = sum;
    }
}

/* Updates rank, and returns the 1-norm of the change. */
double power_step(const Csr *a, double damping, double *rank, double *work)
{
    multiply(a, rank, work);

    /* Rank that follows no link is shared evenly, which also covers pages without links. */
    double followed = 0.0;
    for (int i = 0; i < a->n; i++)
        followed += work[i];
    double share = (1.0 - damping * followed) / a->n;

    double change = 0.0;
    for (int i = 0; i < a->n; i++) {
        double updated = damping * work[i] + share;
        change += fabs(updated - rank[i]);
        rank[i] = updated;
    }
    return change;
}
