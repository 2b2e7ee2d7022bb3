/* Vertical mixing of heat in an ocean basin, with one implicit tridiagonal solve per column.
 * Style: fixed global arrays, bounds in globals, work arrays that every column reuses.
 * Usage: column_mixing [columns per side] [steps] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_X 200
#define MAX_Y 200
#define MAX_Z 50

int nx, ny, nz;
double dt = 900.0;

double temp[MAX_Z][MAX_Y][MAX_X];  /* degrees Celsius; level 0 is the surface */
double kappa[MAX_Z][MAX_Y][MAX_X]; /* diffusivity at the top of each cell */
double air[MAX_Y][MAX_X];
double dz[MAX_Z];

void initialize(void)
{
    int i, j, k;
    double depth = 0.0;

    for (k = 0; k < nz; k++) {
        dz[k] = 4.0 + 0.5 * k;
        depth += dz[k];
        for (j = 0; j < ny; j++)
            for (i = 0; i < nx; i++)
                temp[k][j][i] = 4.0 + (14.0 + 3.0 * sin(0.11 * i + 0.07 * j)) * exp(-depth / 200.0);
    }
    for (j = 0; j < ny; j++)
        for (i = 0; i < nx; i++)
            air[j][i] = 8.0 + 16.0 * j / ny + 2.0 * cos(0.2 * i);
}

/* Stable layering damps the turbulence. */
void update_diffusivity(void)
{
    int i, j, k;

    for (k = 1; k < nz; k++)
        for (j = 0; j < ny; j++)
            for (i = 0; i < nx; i++) {
                double gradient = (temp[k - 1][j][i] - temp[k][j][i]) / (0.5 * (dz[k - 1] + dz[k]));
                if (gradient < 0.0)
                    gradient = 0.0;
                kappa[k][j][i] = 1e-5 + 5e-3 / (1.0 + 40.0 * gradient);
            }
}

void exchange_with_air(double daily_swing)
{
    int i, j;

    for (j = 0; j < ny; j++)
        for (i = 0; i < nx; i++)
            temp[0][j][i] += dt * 2e-5 * (air[j][i] + daily_swing - temp[0][j][i]) / dz[0];
}

/* Backward Euler with no flux through the ends, solved by the Thomas algorithm. */
void mix_columns(void)
{
    int i, j, k;
    double upper[MAX_Z], rhs[MAX_Z];
    double above, below, pivot;

    for (j = 0; j < ny; j++)
        for (i = 0; i < nx; i++) {
            below = dt * kappa[1][j][i] / (0.5 * (dz[0] + dz[1]) * dz[0]);
            upper[0] = -below / (1.0 + below);
            rhs[0] = temp[0][j][i] / (1.0 + below);
            for (k = 1; k < nz; k++) {
                above = dt * kappa[k][j][i] / (0.5 * (dz[k - 1] + dz[k]) * dz[k]);
                below = 0.0;
                if (k < nz - 1)
                    below = dt * kappa[k + 1][j][i] / (0.5 * (dz[k] + dz[k + 1]) * dz[k]);
                pivot = 1.0 + above + below + above * upper[k - 1];
                upper[k] = -below / pivot;
                rhs[k] = (temp[k][j][i] + above * rhs[k - 1]) / pivot;
            }
            temp[nz - 1][j][i] = rhs[nz - 1];
            for (k = nz - 2; k >= 0; k--)
                temp[k][j][i] = rhs[k] - upper[k] * temp[k + 1][j][i];
        }
}

void report(void)
{
    int i, j, k;
    double heat = 0.0, variance = 0.0, surface = 0.0, mixing = 0.0;

    for (k = 0; k < nz; k++)
        for (j = 0; j < ny; j++)
            for (i = 0; i < nx; i++) {
                heat += dz[k] * temp[k][j][i];
                variance += (temp[k][j][i] - 10.0) * (temp[k][j][i] - 10.0);
                mixing += kappa[k][j][i];
            }
    for (j = 0; j < ny; j++)
        for (i = 0; i < nx; i++)
            surface += temp[0][j][i];
    printf("heat per column     %.12e\n", heat / (nx * ny));
    printf("spread around 10 C  %.12e\n", sqrt(variance / (nx * ny * nz)));
    printf("surface temperature %.12e\n", surface / (nx * ny));
    printf("mean diffusivity    %.12e\n", mixing / (nx * ny * (nz - 1)));
}

int main(int argc, char **argv)
{
    int size = argc > 1 ? atoi(argv[1]) : 180;
    int steps = argc > 2 ? atoi(argv[2]) : 144;
    int step;

    if (size < 8 || steps < 1) {
        fprintf(stderr, "usage: column_mixing [columns per side >= 8] [steps >= 1]\n");
        return 2;
    }
    if (size > MAX_X)
        fprintf(stderr, "using %d columns per side, which is all that the arrays hold\n", MAX_X);
    nx = size < MAX_X ? size : MAX_X;
    ny = size < MAX_Y ? size : MAX_Y;
    nz = size < MAX_Z ? size : MAX_Z;

    initialize();
    for (step = 0; step < steps; step++) {
        exchange_with_air(3.0 * sin(6.283185307179586 * step * dt / 86400.0));
        update_diffusivity();
        mix_columns();
    }
    report();
    return 0;
}
