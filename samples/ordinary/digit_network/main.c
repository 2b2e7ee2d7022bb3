/* Trains a network with one hidden layer, by gradient descent on batches.
   Usage: digit_network [hidden units] [epochs] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { INPUTS = 196, CLASSES = 10, BATCH = 64, EXAMPLES = 2048 };

static float *numbers(int count, float scale) {
  float *x = malloc(count * sizeof *x);
  for (int i = 0; i < count; i++) x[i] = scale * (rand() % 2001 - 1000) / 1000;
  return x;
}

static void forward(int in, int out, const float *x, const float *w, const float *bias, float *y) {
  for (int b = 0; b < BATCH; b++)
    for (int o = 0; o < out; o++) {
      float sum = bias[o];
      for (int i = 0; i < in; i++) sum += x[b * in + i] * w[o * in + i];
      y[b * out + o] = sum;
    }
}

static void descend(int in, int out, const float *x, const float *error, float *w, float *bias) {
  for (int o = 0; o < out; o++)
    for (int b = 0; b < BATCH; b++) {
      float step = 0.001f * error[b * out + o];
      bias[o] -= step;
      for (int i = 0; i < in; i++) w[o * in + i] -= step * x[b * in + i];
    }
}

int main(int argc, char **argv) {
  int units = argc > 1 ? atoi(argv[1]) : 256, epochs = argc > 2 ? atoi(argv[2]) : 20;
  float *images = numbers(EXAMPLES * INPUTS, 1), *w1 = numbers(units * INPUTS, 0.1f);
  float *w2 = numbers(CLASSES * units, 0.1f), *b1 = numbers(units, 0), *b2 = numbers(CLASSES, 0);
  float *hidden = numbers(BATCH * units, 0), *blame = numbers(BATCH * units, 0);
  float scores[BATCH * CLASSES];
  double loss = 0;
  for (int i = 0; i < EXAMPLES; i++) images[i * INPUTS + i % CLASSES] += 2;
  for (int epoch = 0; epoch < epochs; epoch++) {
    loss = 0;
    for (int first = 0; first < EXAMPLES; first += BATCH) {
      const float *x = images + first * INPUTS;
      forward(INPUTS, units, x, w1, b1, hidden);
      for (int i = 0; i < BATCH * units; i++) hidden[i] = hidden[i] > 0 ? hidden[i] : 0;
      forward(units, CLASSES, hidden, w2, b2, scores);
      for (int b = 0; b < BATCH; b++) {
        float *row = scores + b * CLASSES, total = 0;
        for (int c = 0; c < CLASSES; c++) total += row[c] = expf(row[c]);
        for (int c = 0; c < CLASSES; c++) row[c] /= total;
        loss -= logf(row[(first + b) % CLASSES]);
        row[(first + b) % CLASSES] -= 1;
      }
      for (int b = 0; b < BATCH; b++)
        for (int u = 0; u < units; u++) {
          float sum = 0;
          for (int c = 0; c < CLASSES; c++) sum += scores[b * CLASSES + c] * w2[c * units + u];
          blame[b * units + u] = hidden[b * units + u] > 0 ? sum : 0;
        }
      descend(units, CLASSES, hidden, scores, w2, b2);
      descend(INPUTS, units, x, blame, w1, b1);
    }
  }
  printf("loss %.3f\n", loss / EXAMPLES);
  return 0;
}
