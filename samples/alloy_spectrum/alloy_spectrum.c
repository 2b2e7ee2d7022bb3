/* The density of states of a random binary alloy on a Bethe lattice, in the coherent potential
 * approximation, and its Fourier transform: the amplitude for an electron to stay on its site.
 * Style: double complex, libm calls, a while loop that runs until each point has converged.
 * Usage: alloy_spectrum [energies] [compositions] */
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define PI 3.14159265358979323846
#define HOPPING 0.5
#define SITE_ENERGY 0.6
#define BROADENING 0.01
#define ENERGY_RANGE 2.5
#define LAST_TIME 20.0
#define TOLERANCE 1e-13
#define MAX_ITERATIONS 5000

/* The local Green's function, averaged over the two kinds of atom. */
static double complex local_green(double complex z, double fraction)
{
    double complex g = -I;
    double change = 1.0;
    int iterations = 0;

    while (change > TOLERANCE && iterations < MAX_ITERATIONS) {
        double complex medium = z - HOPPING * HOPPING * g;
        double complex next = fraction / (medium - SITE_ENERGY)
                            + (1.0 - fraction) / (medium + SITE_ENERGY);
        change = cabs(next - g);
        /* Without mixing, the iteration oscillates for long inside the band. */
        g = 0.5 * (g + next);
        iterations++;
    }
    return g;
}

static void density_of_states(int n, const double *energy, double fraction, double *dos)
{
    for (int i = 0; i < n; i++)
        dos[i] = -cimag(local_green(energy[i] + BROADENING * I, fraction)) / PI;
}

static void fourier_transform(int n, const double *energy, const double *dos, int times,
                              double complex *amplitude)
{
    double de = energy[1] - energy[0];

    for (int k = 0; k < times; k++) {
        double t = LAST_TIME * k / times;
        double complex sum = 0.0;
        for (int i = 0; i < n; i++)
            sum += dos[i] * cexp(-I * energy[i] * t);
        amplitude[k] = sum * de;
    }
}

int main(int argc, char **argv)
{
    int n = argc > 1 ? atoi(argv[1]) : 8000;
    int compositions = argc > 2 ? atoi(argv[2]) : 40;
    if (n < 8 || compositions < 1) {
        fprintf(stderr, "usage: alloy_spectrum [energies >= 8] [compositions >= 1]\n");
        return 2;
    }
    int times = 8 + n / 40;
    double *energy = malloc(n * sizeof(double));
    double *dos = malloc(n * sizeof(double));
    double complex *amplitude = malloc(times * sizeof(double complex));
    if (!energy || !dos || !amplitude) {
        fprintf(stderr, "out of memory\n");
        return 1;
    }

    double de = 2.0 * ENERGY_RANGE / n;
    for (int i = 0; i < n; i++)
        energy[i] = -ENERGY_RANGE + (i + 0.5) * de;

    double states = 0.0, band_energy = 0.0, dwell = 0.0, in_phase = 0.0;
    for (int c = 0; c < compositions; c++) {
        double fraction = 0.5 * (c + 1) / compositions;
        density_of_states(n, energy, fraction, dos);
        fourier_transform(n, energy, dos, times, amplitude);

        for (int i = 0; i < n; i++) {
            double occupation = 1.0 / (1.0 + exp(energy[i] / 0.05));
            states += dos[i] * de;
            band_energy += energy[i] * occupation * dos[i] * de;
        }
        for (int k = 0; k < times; k++) {
            dwell += creal(amplitude[k] * conj(amplitude[k])) * LAST_TIME / times;
            in_phase += fabs(creal(amplitude[k])) / times;
        }
    }

    printf("states per site    %.12e\n", states / compositions);
    printf("band energy        %.12e\n", band_energy / compositions);
    printf("dwell time         %.12e\n", dwell / compositions);
    printf("in-phase amplitude %.12e\n", in_phase / compositions);

    free(energy);
    free(dos);
    free(amplitude);
    return 0;
}
