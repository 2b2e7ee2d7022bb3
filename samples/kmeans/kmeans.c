/* Clusters the 8-bit spectra of a satellite image's pixels with Lloyd's k-means algorithm.
 * Style: fixed-width integers, size_t and unsigned counters, integer sums, minima and histograms.
 * Usage: kmeans [pixels] [iterations] */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BANDS 12
#define MAX_CLUSTERS 64
#define MATERIALS 23

static uint32_t seed = 1957;

static uint32_t random_below(uint32_t limit)
{
    seed = seed * 1664525u + 1013904223u;
    return (seed >> 8) % limit;
}

static void make_pixels(uint8_t *pixels, size_t n)
{
    uint8_t material[MATERIALS][BANDS];
    for (unsigned m = 0; m < MATERIALS; m++)
        for (unsigned b = 0; b < BANDS; b++)
            material[m][b] = (uint8_t)random_below(176);

    for (size_t i = 0; i < n; i++) {
        unsigned m = random_below(MATERIALS);
        for (unsigned b = 0; b < BANDS; b++)
            pixels[i * BANDS + b] = (uint8_t)(material[m][b] + random_below(80));
    }
}

/* Labels each pixel with its nearest centre, and returns the sum of the squared distances. */
static uint64_t assign(const uint8_t *pixels, size_t n, const int16_t *centres, unsigned k,
                       uint16_t *label, size_t *moves)
{
    uint64_t cost = 0;
    size_t moved = 0;

    for (size_t i = 0; i < n; i++) {
        uint32_t best = UINT32_MAX;
        unsigned nearest = 0;
        for (unsigned c = 0; c < k; c++) {
            uint32_t distance = 0;
            for (unsigned b = 0; b < BANDS; b++) {
                int d = pixels[i * BANDS + b] - centres[c * BANDS + b];
                distance += (uint32_t)(d * d);
            }
            if (distance < best) {
                best = distance;
                nearest = c;
            }
        }
        if (label[i] != nearest)
            moved++;
        label[i] = (uint16_t)nearest;
        cost += best;
    }
    *moves += moved;
    return cost;
}

static void recentre(const uint8_t *pixels, size_t n, const uint16_t *label, unsigned k,
                     int16_t *centres)
{
    uint64_t sum[MAX_CLUSTERS][BANDS];
    size_t count[MAX_CLUSTERS];

    memset(sum, 0, sizeof sum);
    memset(count, 0, sizeof count);
    for (size_t i = 0; i < n; i++) {
        count[label[i]]++;
        for (unsigned b = 0; b < BANDS; b++)
            sum[label[i]][b] += pixels[i * BANDS + b];
    }
    for (unsigned c = 0; c < k; c++) {
        if (count[c] == 0)
            continue;
        for (unsigned b = 0; b < BANDS; b++)
            centres[c * BANDS + b] = (int16_t)((sum[c][b] + count[c] / 2) / count[c]);
    }
}

int main(int argc, char **argv)
{
    long size = argc > 1 ? atol(argv[1]) : 250000;
    int iterations = argc > 2 ? atoi(argv[2]) : 30;
    if (size < 8 || iterations < 1) {
        fprintf(stderr, "usage: kmeans [pixels >= 8] [iterations >= 1]\n");
        return 2;
    }
    size_t n = (size_t)size;
    unsigned k = n / 4 < MAX_CLUSTERS ? (unsigned)(n / 4) : MAX_CLUSTERS;
    uint8_t *pixels = calloc(n, BANDS);
    uint16_t *label = calloc(n, sizeof *label);
    int16_t centres[MAX_CLUSTERS * BANDS];
    if (!pixels || !label) {
        fprintf(stderr, "out of memory\n");
        return 1;
    }

    make_pixels(pixels, n);
    for (unsigned i = 0; i < k * BANDS; i++)
        centres[i] = pixels[i];

    uint64_t cost = 0;
    size_t moves = 0;
    for (int it = 0; it < iterations; it++) {
        cost = assign(pixels, n, centres, k, label, &moves);
        recentre(pixels, n, label, k, centres);
    }

    uint64_t label_sum = 0, centre_sum = 0;
    for (size_t i = 0; i < n; i++)
        label_sum += label[i] * (i % 7 + 1);
    for (unsigned i = 0; i < k * BANDS; i++)
        centre_sum += (uint64_t)centres[i] * (i + 1);
    printf("mean squared distance %.12e\n", (double)cost / n);
    printf("moves per pixel       %.12e\n", (double)moves / n);
    printf("label checksum        %.12e\n", (double)label_sum);
    printf("centre checksum       %.12e\n", (double)centre_sum);

    free(pixels);
    free(label);
    return 0;
}
