/* Heat conduction in a square plate with a warm edge and a heater, by explicit time steps.
 * Style: flat a[i*n+j] buffers swapped in the time loop, bounds in a struct, a max-norm residual.
 * Usage: heat [points per side] [steps] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define PI 3.14159265358979323846

typedef struct {
    int nx, ny;
    double dx, dy, dt;
    double kappa;
} Plate;

static double *new_field(const Plate *p)
{
    double *f = calloc((size_t)p->nx * p->ny, sizeof(double));
    if (!f) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    return f;
}

static void initialize(const Plate *p, double *u, double *source)
{
    for (int i = 0; i < p->nx; i++) {
        for (int j = 0; j < p->ny; j++) {
            double x = i * p->dx, y = j * p->dy;
            double r2 = (x - 0.3) * (x - 0.3) + (y - 0.6) * (y - 0.6);
            u[i * p->ny + j] = 1.0 + 0.5 * sin(7 * PI * x) * sin(4 * PI * y * y);
            source[i * p->ny + j] = 200.0 * exp(-60.0 * r2);
        }
    }
}

/* Two edges have fixed temperatures, and two are insulated. */
static void apply_boundaries(const Plate *p, double *u)
{
    int nx = p->nx, ny = p->ny;
    for (int j = 0; j < ny; j++) {
        u[j] = 2.0;
        u[(nx - 1) * ny + j] = 1.0;
    }
    for (int i = 1; i < nx - 1; i++) {
        u[i * ny] = u[i * ny + 1];
        u[i * ny + ny - 1] = u[i * ny + ny - 2];
    }
}

static void advance(const Plate *p, const double *u, const double *source, double *unew)
{
    double cx = p->kappa * p->dt / (p->dx * p->dx);
    double cy = p->kappa * p->dt / (p->dy * p->dy);
    for (int i = 1; i < p->nx - 1; i++) {
        for (int j = 1; j < p->ny - 1; j++) {
            int c = i * p->ny + j;
            unew[c] = u[c] + cx * (u[c - p->ny] - 2.0 * u[c] + u[c + p->ny])
                    + cy * (u[c - 1] - 2.0 * u[c] + u[c + 1]) + p->dt * source[c];
        }
    }
}

static double largest_change(const Plate *p, const double *a, const double *b)
{
    double largest = 0.0;
    for (int i = 1; i < p->nx - 1; i++) {
        for (int j = 1; j < p->ny - 1; j++) {
            double change = fabs(a[i * p->ny + j] - b[i * p->ny + j]);
            if (change > largest)
                largest = change;
        }
    }
    return largest;
}

int main(int argc, char **argv)
{
    int n = argc > 1 ? atoi(argv[1]) : 1000;
    int steps = argc > 2 ? atoi(argv[2]) : 1500;
    if (n < 8 || steps < 1) {
        fprintf(stderr, "usage: heat [points per side >= 8] [steps >= 1]\n");
        return 2;
    }

    Plate plate = {.nx = n, .ny = n, .dx = 1.0 / (n - 1), .dy = 1.0 / (n - 1), .kappa = 1.0};
    plate.dt = 0.2 * plate.dx * plate.dx / plate.kappa;
    double *u = new_field(&plate), *unew = new_field(&plate), *source = new_field(&plate);
    initialize(&plate, u, source);
    apply_boundaries(&plate, u);

    double residual = 0.0;
    for (int step = 0; step < steps; step++) {
        advance(&plate, u, source, unew);
        apply_boundaries(&plate, unew);
        residual += largest_change(&plate, u, unew);
        double *tmp = u;
        u = unew;
        unew = tmp;
    }

    double sum = 0.0, squares = 0.0, moment = 0.0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            sum += u[i * n + j];
            squares += u[i * n + j] * u[i * n + j];
            moment += u[i * n + j] * (i * plate.dx + 2.0 * j * plate.dy);
        }
    }
    printf("mean temperature %.12e\n", sum / n / n);
    printf("rms temperature  %.12e\n", sqrt(squares / n / n));
    printf("first moment     %.12e\n", moment / sum);
    printf("summed residual  %.12e\n", residual);

    free(u);
    free(unew);
    free(source);
    return 0;
}
