/* Edge maps of a noisy video: blur, sharpen, tone curve, Sobel gradient and a running average.
 * Style: variable-length arrays of float, row pointers, memcpy and memset, ?: clamps.
 * Usage: image_filter [height] [frames] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RADIUS 2

/* Weights in this file are powers of two, so a fused multiply-add rounds as two operations do. */
static const float taps[2 * RADIUS + 1] = {0.125f, 0.25f, 0.25f, 0.25f, 0.125f};

static void *new_image(int h, int w)
{
    void *image = malloc(sizeof(float[h][w]));
    if (!image) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    return image;
}

static void draw_scene(int h, int w, float scene[h][w])
{
    unsigned int seed = 35;
    for (int y = 0; y < h; y++) {
        for (int x = 0; x < w; x++) {
            seed = seed * 1664525u + 1013904223u;
            int level = (x / 5 + y / 7) % 3 * 96 + (seed >> 26);
            scene[y][x] = level / 255.0f;
        }
    }
}

/* The camera pans across a scene that wraps around. */
static void grab_frame(int h, int w, float scene[h][w], int shift, float frame[h][w])
{
    for (int y = 0; y < h; y++) {
        memcpy(frame[y], &scene[y][shift], (w - shift) * sizeof(float));
        memcpy(&frame[y][w - shift], scene[y], shift * sizeof(float));
    }
}

static void blur(int h, int w, float in[h][w], float tmp[h][w], float out[h][w])
{
    for (int y = 0; y < h; y++) {
        const float *src = in[y];
        float *dst = tmp[y];
        for (int x = 0; x < w; x++) {
            float sum = 0.0f;
            for (int k = -RADIUS; k <= RADIUS; k++) {
                int xx = x + k < 0 ? 0 : x + k >= w ? w - 1 : x + k;
                sum += taps[k + RADIUS] * src[xx];
            }
            dst[x] = sum;
        }
    }
    for (int y = 0; y < h; y++) {
        float *dst = out[y];
        memset(dst, 0, w * sizeof(float));
        for (int k = -RADIUS; k <= RADIUS; k++) {
            const float *src = tmp[y + k < 0 ? 0 : y + k >= h ? h - 1 : y + k];
            for (int x = 0; x < w; x++)
                dst[x] += taps[k + RADIUS] * src[x];
        }
    }
}

static void sharpen_and_tone(int h, int w, float image[h][w], float blurred[h][w])
{
    for (int y = 0; y < h; y++) {
        for (int x = 0; x < w; x++) {
            float v = image[y][x] + 0.5f * (image[y][x] - blurred[y][x]);
            v = v < 0.0f ? 0.0f : v > 1.0f ? 1.0f : v;
            image[y][x] = 2.0f * v / (1.0f + v);
        }
    }
}

static void sobel(int h, int w, float in[h][w], float out[h][w])
{
    memset(out, 0, sizeof(float[h][w]));
    for (int y = 1; y < h - 1; y++) {
        const float *up = in[y - 1], *mid = in[y], *down = in[y + 1];
        for (int x = 1; x < w - 1; x++) {
            float gx = up[x + 1] - up[x - 1] + 2.0f * (mid[x + 1] - mid[x - 1])
                     + down[x + 1] - down[x - 1];
            float gy = down[x - 1] - up[x - 1] + 2.0f * (down[x] - up[x])
                     + down[x + 1] - up[x + 1];
            float strength = fabsf(gx) + fabsf(gy);
            out[y][x] = strength > 2.0f ? 2.0f : strength;
        }
    }
}

int main(int argc, char **argv)
{
    int h = argc > 1 ? atoi(argv[1]) : 1080;
    int frames = argc > 2 ? atoi(argv[2]) : 200;
    if (h < 8 || frames < 1) {
        fprintf(stderr, "usage: image_filter [height >= 8] [frames >= 1]\n");
        return 2;
    }
    int w = h * 16 / 9;
    float (*scene)[w] = new_image(h, w), (*frame)[w] = new_image(h, w);
    float (*tmp)[w] = new_image(h, w), (*blurred)[w] = new_image(h, w);
    float (*edges)[w] = new_image(h, w), (*average)[w] = new_image(h, w);

    draw_scene(h, w, scene);
    memset(average, 0, sizeof(float[h][w]));
    for (int f = 0; f < frames; f++) {
        grab_frame(h, w, scene, f % w, frame);
        blur(h, w, frame, tmp, blurred);
        sharpen_and_tone(h, w, frame, blurred);
        sobel(h, w, frame, edges);
        for (int y = 0; y < h; y++)
            for (int x = 0; x < w; x++)
                average[y][x] += 0.03125f * (edges[y][x] - average[y][x]);
    }

    double sum = 0.0, squares = 0.0, moment = 0.0, brightness = 0.0;
    for (int y = 0; y < h; y++) {
        for (int x = 0; x < w; x++) {
            double v = average[y][x];
            sum += v;
            squares += v * v;
            moment += v * (x + 3 * y);
            brightness += frame[y][x];
        }
    }
    printf("mean edge strength %.12e\n", sum / h / w);
    printf("rms edge strength  %.12e\n", sqrt(squares / h / w));
    printf("first moment       %.12e\n", moment / sum);
    printf("last brightness    %.12e\n", brightness / h / w);

    free(scene);
    free(frame);
    free(tmp);
    free(blurred);
    free(edges);
    free(average);
    return 0;
}
