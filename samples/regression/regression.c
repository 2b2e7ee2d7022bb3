/* Ridge regression with many outputs, trained by gradient descent on synthetic data.
 * Style: C89, double ** tables whose rows are allocated one by one, scalar accumulators.
 * Usage: regression [features] [epochs] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define RIDGE 0.01
#define RATE 0.4

static unsigned long seed = 2718;

/* Uniform in [-1, 1), and the same with every C library. */
static double uniform(void)
{
    seed = (seed * 1664525UL + 1013904223UL) & 0xffffffffUL;
    return seed / 2147483648.0 - 1.0;
}

static void *allocate(size_t bytes)
{
    void *p = malloc(bytes);
    if (p == NULL) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    return p;
}

static double **new_matrix(int rows, int cols)
{
    int i, j;
    double **m = (double **)allocate(rows * sizeof(double *));

    for (i = 0; i < rows; i++) {
        m[i] = (double *)allocate(cols * sizeof(double));
        for (j = 0; j < cols; j++)
            m[i][j] = 0.0;
    }
    return m;
}

static void free_matrix(double **m, int rows)
{
    int i;

    for (i = 0; i < rows; i++)
        free(m[i]);
    free(m);
}

/* err = x w - y */
static void prediction_error(double **x, double **w, double **y, double **err, int samples,
                             int features, int outputs)
{
    int i, j, k;
    double sum;

    for (i = 0; i < samples; i++)
        for (j = 0; j < outputs; j++) {
            sum = 0.0;
            for (k = 0; k < features; k++)
                sum += x[i][k] * w[k][j];
            err[i][j] = sum - y[i][j];
        }
}

static void descend(double **x, double **err, double **w, int samples, int features, int outputs)
{
    int i, j, k;
    double gradient;

    for (k = 0; k < features; k++)
        for (j = 0; j < outputs; j++) {
            gradient = 0.0;
            for (i = 0; i < samples; i++)
                gradient += x[i][k] * err[i][j];
            w[k][j] -= RATE * (gradient / samples + RIDGE * w[k][j]);
        }
}

static double mean_square(double **m, int rows, int cols)
{
    int i, j;
    double sum = 0.0;

    for (i = 0; i < rows; i++)
        for (j = 0; j < cols; j++)
            sum += m[i][j] * m[i][j];
    return sum / rows / cols;
}

int main(int argc, char **argv)
{
    int features, epochs, samples, outputs, epoch, i, j;
    double **x, **y, **w, **err;
    double loss = 0.0, total_loss = 0.0;

    features = argc > 1 ? atoi(argv[1]) : 400;
    epochs = argc > 2 ? atoi(argv[2]) : 12;
    if (features < 8 || epochs < 1) {
        fprintf(stderr, "usage: regression [features >= 8] [epochs >= 1]\n");
        return 2;
    }
    samples = 2 * features;
    outputs = features / 2;
    x = new_matrix(samples, features);
    y = new_matrix(samples, outputs);
    w = new_matrix(features, outputs);
    err = new_matrix(samples, outputs);

    for (i = 0; i < samples; i++) {
        for (j = 0; j < features; j++)
            x[i][j] = uniform();
        for (j = 0; j < outputs; j++)
            y[i][j] = x[i][j] - 0.5 * x[i][2 * j + 1] + 0.2 * uniform();
    }

    for (epoch = 0; epoch < epochs; epoch++) {
        prediction_error(x, w, y, err, samples, features, outputs);
        loss = mean_square(err, samples, outputs);
        total_loss += loss;
        descend(x, err, w, samples, features, outputs);
    }

    printf("last loss    %.12e\n", loss);
    printf("mean loss    %.12e\n", total_loss / epochs);
    printf("rms weight   %.12e\n", sqrt(mean_square(w, features, outputs)));
    printf("first weight %.12e\n", w[0][0]);

    free_matrix(x, samples);
    free_matrix(y, samples);
    free_matrix(w, features);
    free_matrix(err, samples);
    return 0;
}
