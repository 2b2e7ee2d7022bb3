/* A mound of water collapsing in a periodic basin: the shallow water equations by finite volumes,
 * with minmod slopes and HLL fluxes.
 * Style: limiters with branches, fmin and fmax, many private scalars, one routine for both axes.
 * Usage: shallow_water [cells per side] [steps] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define G 9.81
#define CFL 0.2
#define GHOST 2
#define AT(i, j) ((i) * (n + 2 * GHOST) + (j))

static double *new_field(int n)
{
    double *f = calloc((size_t)(n + 2 * GHOST) * (n + 2 * GHOST), sizeof(double));
    if (!f) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    return f;
}

static void fill_ghost_cells(int n, double *f)
{
    for (int i = GHOST; i < n + GHOST; i++) {
        for (int g = 0; g < GHOST; g++) {
            f[AT(i, g)] = f[AT(i, n + g)];
            f[AT(i, n + GHOST + g)] = f[AT(i, GHOST + g)];
            f[AT(g, i)] = f[AT(n + g, i)];
            f[AT(n + GHOST + g, i)] = f[AT(GHOST + g, i)];
        }
    }
}

static double minmod(double a, double b)
{
    if (a * b <= 0.0)
        return 0.0;
    return a > 0.0 ? fmin(a, b) : fmax(a, b);
}

static double fastest_wave(int n, const double *h, const double *hu, const double *hv)
{
    double fastest = 0.0;
    for (int i = GHOST; i < n + GHOST; i++) {
        for (int j = GHOST; j < n + GHOST; j++) {
            int c = AT(i, j);
            fastest = fmax(fastest, fmax(fabs(hu[c]), fabs(hv[c])) / h[c] + sqrt(G * h[c]));
        }
    }
    return fastest;
}

/* Advances along the axis (di, dj); p is the momentum along it, and q the momentum across it. */
static void sweep(int n, int di, int dj, double dt_dx, double *h, double *p, double *q,
                  double *fh, double *fp, double *fq)
{
    int s = AT(di, dj);

    fill_ghost_cells(n, h);
    fill_ghost_cells(n, p);
    fill_ghost_cells(n, q);
    for (int i = GHOST; i < n + GHOST + di; i++) {
        for (int j = GHOST; j < n + GHOST + dj; j++) {
            int r = AT(i, j), l = r - s;
            double hl = h[l] + 0.5 * minmod(h[l] - h[l - s], h[r] - h[l]);
            double hr = h[r] - 0.5 * minmod(h[r] - h[l], h[r + s] - h[r]);
            double pl = p[l] + 0.5 * minmod(p[l] - p[l - s], p[r] - p[l]);
            double pr = p[r] - 0.5 * minmod(p[r] - p[l], p[r + s] - p[r]);
            double ql = q[l] + 0.5 * minmod(q[l] - q[l - s], q[r] - q[l]);
            double qr = q[r] - 0.5 * minmod(q[r] - q[l], q[r + s] - q[r]);
            double ul = pl / hl, ur = pr / hr;
            double cl = sqrt(G * hl), cr = sqrt(G * hr);
            double sl = fmin(ul - cl, ur - cr), sr = fmax(ul + cl, ur + cr);
            double pushl = pl * ul + 0.5 * G * hl * hl, pushr = pr * ur + 0.5 * G * hr * hr;

            if (sl >= 0.0) {
                fh[r] = pl;
                fp[r] = pushl;
                fq[r] = ql * ul;
            } else if (sr <= 0.0) {
                fh[r] = pr;
                fp[r] = pushr;
                fq[r] = qr * ur;
            } else {
                double w = 1.0 / (sr - sl);
                fh[r] = w * (sr * pl - sl * pr + sl * sr * (hr - hl));
                fp[r] = w * (sr * pushl - sl * pushr + sl * sr * (pr - pl));
                fq[r] = w * (sr * ql * ul - sl * qr * ur + sl * sr * (qr - ql));
            }
        }
    }
    for (int i = GHOST; i < n + GHOST; i++) {
        for (int j = GHOST; j < n + GHOST; j++) {
            int c = AT(i, j);
            h[c] -= dt_dx * (fh[c + s] - fh[c]);
            p[c] -= dt_dx * (fp[c + s] - fp[c]);
            q[c] -= dt_dx * (fq[c + s] - fq[c]);
        }
    }
}

int main(int argc, char **argv)
{
    int n = argc > 1 ? atoi(argv[1]) : 400;
    int steps = argc > 2 ? atoi(argv[2]) : 220;
    if (n < 8 || steps < 1) {
        fprintf(stderr, "usage: shallow_water [cells per side >= 8] [steps >= 1]\n");
        return 2;
    }
    double dx = 1.0 / n;
    double *h = new_field(n), *hu = new_field(n), *hv = new_field(n);
    double *fh = new_field(n), *fp = new_field(n), *fq = new_field(n);

    for (int i = GHOST; i < n + GHOST; i++) {
        for (int j = GHOST; j < n + GHOST; j++) {
            double x = (i - GHOST + 0.5) * dx - 0.45, y = (j - GHOST + 0.5) * dx - 0.55;
            h[AT(i, j)] = 1.5 - 0.5 * tanh(40.0 * (sqrt(x * x + 2.0 * y * y) - 0.25));
            hu[AT(i, j)] = 0.3 * h[AT(i, j)];
            hv[AT(i, j)] = 0.2 * sin(6.283185307179586 * x) * h[AT(i, j)];
        }
    }

    double elapsed = 0.0;
    for (int step = 0; step < steps; step++) {
        double dt = CFL * dx / fastest_wave(n, h, hu, hv);
        sweep(n, 1, 0, dt / dx, h, hu, hv, fh, fp, fq);
        sweep(n, 0, 1, dt / dx, h, hv, hu, fh, fp, fq);
        elapsed += dt;
    }

    double kinetic = 0.0, potential = 0.0, deepest = 0.0;
    for (int i = GHOST; i < n + GHOST; i++) {
        for (int j = GHOST; j < n + GHOST; j++) {
            int c = AT(i, j);
            kinetic += 0.5 * (hu[c] * hu[c] + hv[c] * hv[c]) / h[c];
            potential += 0.5 * G * h[c] * h[c];
            deepest = fmax(deepest, h[c]);
        }
    }
    printf("simulated time   %.12e\n", elapsed);
    printf("kinetic energy   %.12e\n", kinetic * dx * dx);
    printf("potential energy %.12e\n", potential * dx * dx);
    printf("greatest depth   %.12e\n", deepest);

    free(h);
    free(hu);
    free(hv);
    free(fh);
    free(fp);
    free(fq);
    return 0;
}
