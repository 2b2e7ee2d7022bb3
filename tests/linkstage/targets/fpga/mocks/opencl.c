/* A mock of AMD's OpenCL run time with one U250. It prints each buffer's memory bank to stderr. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { int (*entry)(long *, long *, int); int count; long values[256], sizes[256]; } kernel;
static char handle;

int clGetPlatformIDs(int max_count, void **platforms, unsigned *count) { return *platforms = &handle, *count = 1, 0; }
int clGetDeviceIDs(void *platform, unsigned long type, int max_count, void **devices) { return *devices = &handle, !(type & 8); }
int clGetDeviceInfo(void *device, int parameter, long size, char *name) { return !strcpy(name, "xilinx_u250_gen3x16_xdma_shell_4_1"); }
void *clCreateContext(void) { return &handle; }
void *clCreateCommandQueue(void) { return &handle; }
int clFinish(void) { return 0; }

void *clCreateProgramWithBinary(void *context, int count, void *devices, long *bytes, char **binary) {
  FILE *file = fopen("loaded.so", "w");
  fwrite(*binary, 1, *bytes, file), fclose(file);
  return dlopen("./loaded.so", RTLD_NOW);
}

void *clCreateKernel(void *program, const char *name, int *error) {
  char entry[99];
  kernel *result = calloc(1, sizeof *result);
  sprintf(entry, "%s_entry", name);
  *error = !(result->entry = dlsym(program, entry));
  return result;
}

void *clCreateBuffer(void *context, unsigned long flags, long bytes, unsigned *bank_flags, int *error) {
  *error = !(flags >> 31 & *bank_flags >> 31);
  fprintf(stderr, "bank %d\n", *bank_flags & 255);
  return malloc(bytes);
}

int clReleaseMemObject(void *buffer) { return free(buffer), 0; }
int clEnqueueWriteBuffer(void *queue, char *buffer, int is_blocking, long offset, long bytes, void *source) { return !memcpy(buffer + offset, source, bytes); }
int clEnqueueReadBuffer(void *queue, char *buffer, int is_blocking, long offset, long bytes, void *destination) { return !memcpy(destination, buffer + offset, bytes); }
int clSetKernelArg(kernel *k, int index, long size, void *value) { return k->count = index + 1, !memcpy(&k->values[index], value, k->sizes[index] = size); }
int clEnqueueTask(void *queue, kernel *k) { return k->entry(k->values, k->sizes, k->count); }
