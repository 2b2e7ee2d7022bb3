/* A mock of the CUDA and HIP driver APIs on PoCL. A module image is the kernels' source, and
   a device address is a host address.

   It enforces the limits in CUDA's table of compute capabilities and in hip_runtime_api.h, and
   requires the first device's primary context to be current. These variables inject faults:
     MOCK_MEMORY_BYTES  the device's memory
     MOCK_STACK_BYTES   the free memory that a launch needs
     MOCK_MAX_THREADS   the threads per block that a kernel's registers allow
     MOCK_FAULT         `FUNCTION N`: that function fails from its Nth call on */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *handle;
int clGetPlatformIDs(), clGetDeviceIDs(), clBuildProgram(), clGetKernelInfo(), clGetKernelArgInfo();
int clSetKernelArg(), clSetKernelArgSVMPointer(), clEnqueueNDRangeKernel(), clFinish();
int clGetKernelWorkGroupInfo();
handle clCreateContext(), clCreateCommandQueue(), clCreateProgramWithSource(), clCreateKernel();
enum { KERNEL_NUM_ARGS = 0x1191, ARG_TYPE_NAME = 0x1198, KERNEL_LOCAL_MEM_SIZE = 0x11B2 };
enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, OUT_OF_RESOURCES = 701, UNKNOWN = 999 };
enum { MAX_PARAMETER_BYTES = 4096, MAX_SHARED_BYTES = 48 << 10 };
static handle device, context, queue;
static long allocated_bytes;
static __thread handle current_context;
static __thread int current_ordinal;

static long get_setting(const char *name, long default_value) { return getenv(name) ? atol(getenv(name)) : default_value; }

static _Bool has_memory(size_t bytes) { return allocated_bytes + bytes <= get_setting("MOCK_MEMORY_BYTES", 8L << 30); }

static int check_call(const char *function) {
  static int call_count;
  char failing_function[64];
  int first_failure;
#ifdef HIP
  if (current_ordinal) return INVALID_CONTEXT;
#else
  if (current_context != &context) return INVALID_CONTEXT;
#endif
  if (sscanf(getenv("MOCK_FAULT") ?: "", "%63s %d", failing_function, &first_failure) != 2) return 0;
  return !strcmp(function, failing_function) && ++call_count >= first_failure ? UNKNOWN : 0;
}
#define CHECK_CALL for (int error = check_call(__func__); error;) return error

int cuInit(void) {
  handle platform;
  int error = clGetPlatformIDs(1, &platform, NULL) ?: clGetDeviceIDs(platform, 0xFFFFFFFFUL, 1, &device, NULL);
  context = error ? 0 : clCreateContext(NULL, 1, &device, NULL, NULL, &error);
  queue = error ? 0 : clCreateCommandQueue(context, device, 0UL, &error);
  return error;
}
int cuDeviceGet(int *result, int ordinal) { return *result = ordinal, 0; }
int cuDevicePrimaryCtxRetain(handle *result) { return *result = &context, 0; }
int cuCtxGetCurrent(handle *result) { return *result = current_context, 0; }
int cuCtxSetCurrent(handle new_context) { return current_context = new_context, 0; }
int hipGetDevice(int *ordinal) { return *ordinal = current_ordinal, 0; }
int hipSetDevice(int ordinal) { return current_ordinal = ordinal, 0; }
int cuCtxSynchronize(void) { return check_call(__func__); }

int cuMemAlloc_v2(void **memory, size_t bytes) {
  CHECK_CALL;
  if (!has_memory(bytes) || posix_memalign(memory, 256, bytes)) return OUT_OF_MEMORY;
  return allocated_bytes += malloc_usable_size(*memory), 0;
}

int cuMemFree_v2(void *memory) {
  CHECK_CALL;
  return allocated_bytes -= malloc_usable_size(memory), free(memory), 0;
}

int cuMemcpyHtoD_v2(void *destination, const void *source, size_t bytes) { return check_call(__func__) ?: !memcpy(destination, source, bytes); }
int cuMemcpyDtoH_v2(void *destination, const void *source, size_t bytes) { return check_call(__func__) ?: !memcpy(destination, source, bytes); }

int cuModuleLoadData(handle *module, const char *image) {
  CHECK_CALL;
  int error;
  *module = clCreateProgramWithSource(context, 1, &image, NULL, &error);
  return error ?: clBuildProgram(*module, 1, &device, "-w -cl-kernel-arg-info", NULL, NULL);
}

int cuModuleGetFunction(handle *kernel, handle module, const char *name) {
  int error;
  return *kernel = clCreateKernel(module, name, &error), error;
}

int cuFuncGetAttribute(int *value, int attribute, handle kernel) {
  *value = get_setting("MOCK_MAX_THREADS", 256);
  return attribute == 0 ? 0 : INVALID_VALUE;
}

int cuLaunchKernel(handle kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, handle stream, void **values) {
  CHECK_CALL;
  size_t block[] = {bx, by, bz}, groups[] = {gx, gy, gz}, threads[3], shared_bytes, parameter_bytes = 0;
  const size_t max_block[] = {1024, 1024, 64}, max_groups[] = {0x7FFFFFFF, 65535, 65535};
  for (int axis = 0; axis < 3; axis++) {
    threads[axis] = block[axis] * groups[axis];
    if (!threads[axis] || threads[axis] >> 32 || block[axis] > max_block[axis] || groups[axis] > max_groups[axis])
      return INVALID_VALUE;
  }
  clGetKernelWorkGroupInfo(kernel, device, KERNEL_LOCAL_MEM_SIZE, sizeof shared_bytes, &shared_bytes, NULL);
  if (shared_bytes + shared > MAX_SHARED_BYTES) return INVALID_VALUE;
  if (!has_memory(get_setting("MOCK_STACK_BYTES", 0))) return OUT_OF_MEMORY;
  if (bx * by * bz > get_setting("MOCK_MAX_THREADS", 256)) return OUT_OF_RESOURCES;
  int count, error = clGetKernelInfo(kernel, KERNEL_NUM_ARGS, sizeof count, &count, NULL);
  for (int index = 0; index < count && !error; index++) {
    char type[32];
    clGetKernelArgInfo(kernel, index, ARG_TYPE_NAME, sizeof type, type, NULL);
    size_t size = strchr(type, '*') ? 8 : strstr(type, "char") ? 1 : strstr(type, "short") ? 2 : strstr(type, "int") || strstr(type, "float") ? 4 : 8;
    parameter_bytes = (parameter_bytes + size - 1) / size * size + size;
    error = strchr(type, '*') ? clSetKernelArgSVMPointer(kernel, index, *(void **)values[index])
                              : clSetKernelArg(kernel, index, size, values[index]);
  }
  if (parameter_bytes > MAX_PARAMETER_BYTES) return INVALID_VALUE;
  return error ?: clEnqueueNDRangeKernel(queue, kernel, 3, NULL, threads, block, 0, NULL, NULL) ?: clFinish(queue);
}

#define ALIAS(hip, cuda) __typeof__(cuda) hip __attribute__((alias(#cuda)))
ALIAS(hipInit, cuInit);
ALIAS(hipDeviceGet, cuDeviceGet);
ALIAS(hipDeviceSynchronize, cuCtxSynchronize);
ALIAS(hipMalloc, cuMemAlloc_v2);
ALIAS(hipFree, cuMemFree_v2);
ALIAS(hipMemcpyHtoD, cuMemcpyHtoD_v2);
ALIAS(hipMemcpyDtoH, cuMemcpyDtoH_v2);
ALIAS(hipModuleLoadData, cuModuleLoadData);
ALIAS(hipModuleGetFunction, cuModuleGetFunction);
ALIAS(hipFuncGetAttribute, cuFuncGetAttribute);
ALIAS(hipModuleLaunchKernel, cuLaunchKernel);
