/* A rotating star cluster under softened gravity, by direct summation and leapfrog steps.
 * Style: an array of structs, continue, sqrt, small helper functions in the same file.
 * Usage: nbody [bodies] [steps] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define SOFTENING 0.2
#define DT 0.002

typedef struct {
    double x, y, z;
    double vx, vy, vz;
    double ax, ay, az;
    double mass;
} Body;

static unsigned int seed = 1609;

static double uniform(void)
{
    seed = seed * 1664525u + 1013904223u;
    return seed / 4294967296.0;
}

static double norm2(double x, double y, double z)
{
    return x * x + y * y + z * z;
}

static double softened_distance(double dx, double dy, double dz)
{
    return sqrt(norm2(dx, dy, dz) + SOFTENING * SOFTENING);
}

static void make_cluster(Body *b, int n)
{
    for (int i = 0; i < n; i++) {
        b[i].x = 2.0 * uniform() - 1.0;
        b[i].y = 2.0 * uniform() - 1.0;
        b[i].z = uniform() - 0.5;
        b[i].vx = -0.6 * b[i].y;
        b[i].vy = 0.6 * b[i].x;
        b[i].vz = 0.2 * (uniform() - 0.5);
        b[i].mass = (0.5 + uniform()) / n;
    }
}

static void compute_accelerations(Body *b, int n)
{
    for (int i = 0; i < n; i++) {
        double ax = 0.0, ay = 0.0, az = 0.0;
        for (int j = 0; j < n; j++) {
            if (j == i)
                continue;
            double dx = b[j].x - b[i].x;
            double dy = b[j].y - b[i].y;
            double dz = b[j].z - b[i].z;
            double r = softened_distance(dx, dy, dz);
            double pull = b[j].mass / (r * r * r);
            ax += pull * dx;
            ay += pull * dy;
            az += pull * dz;
        }
        b[i].ax = ax;
        b[i].ay = ay;
        b[i].az = az;
    }
}

static void kick(Body *p, double dt)
{
    p->vx += dt * p->ax;
    p->vy += dt * p->ay;
    p->vz += dt * p->az;
}

static void drift(Body *p, double dt)
{
    p->x += dt * p->vx;
    p->y += dt * p->vy;
    p->z += dt * p->vz;
}

static double potential_energy(const Body *b, int n)
{
    double energy = 0.0;
    for (int i = 0; i < n; i++) {
        double well = 0.0;
        for (int j = i + 1; j < n; j++)
            well += b[j].mass
                  / softened_distance(b[j].x - b[i].x, b[j].y - b[i].y, b[j].z - b[i].z);
        energy -= b[i].mass * well;
    }
    return energy;
}

int main(int argc, char **argv)
{
    int n = argc > 1 ? atoi(argv[1]) : 4000;
    int steps = argc > 2 ? atoi(argv[2]) : 30;
    if (n < 8 || steps < 1) {
        fprintf(stderr, "usage: nbody [bodies >= 8] [steps >= 1]\n");
        return 2;
    }
    Body *bodies = malloc(n * sizeof(Body));
    if (!bodies) {
        fprintf(stderr, "out of memory\n");
        return 1;
    }

    make_cluster(bodies, n);
    compute_accelerations(bodies, n);
    for (int step = 0; step < steps; step++) {
        for (int i = 0; i < n; i++) {
            kick(&bodies[i], 0.5 * DT);
            drift(&bodies[i], DT);
        }
        compute_accelerations(bodies, n);
        for (int i = 0; i < n; i++)
            kick(&bodies[i], 0.5 * DT);
    }

    double kinetic = 0.0, inertia = 0.0, spin = 0.0;
    for (int i = 0; i < n; i++) {
        const Body *p = &bodies[i];
        kinetic += 0.5 * p->mass * norm2(p->vx, p->vy, p->vz);
        inertia += p->mass * norm2(p->x, p->y, p->z);
        spin += p->mass * (p->x * p->vy - p->y * p->vx);
    }
    printf("kinetic energy    %.12e\n", kinetic);
    printf("potential energy  %.12e\n", potential_energy(bodies, n));
    printf("moment of inertia %.12e\n", inertia);
    printf("angular momentum  %.12e\n", spin);

    free(bodies);
    return 0;
}
