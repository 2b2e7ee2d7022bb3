/* The driver for CUDA or HIP, whose functions take the same arguments. */

#ifdef SDFG_TARGET_cuda
#define CUDA_OR_HIP(cuda, hip) cuda
typedef void *device_context;
#else
#define CUDA_OR_HIP(cuda, hip) hip
typedef int device_context; /* The device's ordinal. */
#endif
enum { FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0, LAUNCH_OUT_OF_MEMORY = 2 };
static device_context context;
static void *stream;

/* The same for every CUDA compute capability, and within HIP's limits. */
static const long max_block_extents[3] = {1024, 1024, 64};

/* Like CALL, with the run time's context current for that call only, since the program may have its own. */
#define CALL_IN_CONTEXT(cuda, hip, ...)                                                                   \
  ({                                                                                                      \
    device_context previous = 0;                                                                          \
    CALL(CUDA_OR_HIP("cuCtxGetCurrent", "hipGetDevice"), &previous);                                      \
    int status = previous == context ? 0 : CALL(CUDA_OR_HIP("cuCtxSetCurrent", "hipSetDevice"), context); \
    if (!status) {                                                                                        \
      status = CALL(CUDA_OR_HIP(cuda, hip), __VA_ARGS__);                                                 \
      if (previous != context) CALL(CUDA_OR_HIP("cuCtxSetCurrent", "hipSetDevice"), previous);            \
      failed_call = CUDA_OR_HIP(cuda, hip);                                                               \
    }                                                                                                     \
    status;                                                                                               \
  })

static int driver_open(void) {
  int device;
  TRY(open_library((const char *[]){CUDA_OR_HIP("libcuda.so.1", "libamdhip64.so"), CUDA_OR_HIP(0, "libamdhip64.so.7"),
                                    CUDA_OR_HIP(0, "libamdhip64.so.6"), CUDA_OR_HIP(0, "libamdhip64.so.5"), 0}));
  TRY(CALL(CUDA_OR_HIP("cuInit", "hipInit"), 0));
  TRY(CALL(CUDA_OR_HIP("cuDeviceGet", "hipDeviceGet"), &device, 0));
  return CUDA_OR_HIP(CALL("cuDevicePrimaryCtxRetain", &context, device), 0);
}

static int driver_load(sdfg_module *module) {
  void *module_handle;
  char name[32];
  TRY(CALL_IN_CONTEXT("cuModuleLoadData", "hipModuleLoadData", &module_handle, module->image));
  for (int index = 0; index < module->count; index++) {
    sdfg_device_kernel *kernel = &module->kernels[index];
    format_kernel_name(name, index);
    TRY(CALL_IN_CONTEXT("cuModuleGetFunction", "hipModuleGetFunction", &kernel->handle, module_handle, name));
    int max_threads = SDFG_BLOCK_THREADS; /* Its launch bound, unless the driver reports otherwise. */
    CALL_IN_CONTEXT("cuFuncGetAttribute", "hipFuncGetAttribute", &max_threads, FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                    kernel->handle);
    kernel->max_threads = max_threads;
  }
  return 0;
}

#define CUDA_ALLOCATOR "cuMemAlloc_v2"
static int driver_allocate(void **buffer, long bytes) {
  return CALL_IN_CONTEXT(CUDA_ALLOCATOR, "hipMalloc", buffer, bytes);
}

static int driver_free(void *buffer) { return CALL_IN_CONTEXT("cuMemFree_v2", "hipFree", buffer); }

static int driver_upload(void *buffer, long offset, const void *source, long bytes) {
  return CALL_IN_CONTEXT("cuMemcpyHtoD_v2", "hipMemcpyHtoD", (char *)buffer + offset, source, bytes);
}

static int driver_download(void *buffer, long offset, void *destination, long bytes) {
  return CALL_IN_CONTEXT("cuMemcpyDtoH_v2", "hipMemcpyDtoH", destination, (char *)buffer + offset, bytes);
}

static int driver_launch(void *kernel, const long *groups, const long *block, int count,
                         const sdfg_argument *arguments) {
  const void *values[count];
  for (int index = 0; index < count; index++) values[index] = arguments[index].value;
  return CALL_IN_CONTEXT("cuLaunchKernel", "hipModuleLaunchKernel", kernel, (unsigned)groups[0], (unsigned)groups[1],
                         (unsigned)groups[2], (unsigned)block[0], (unsigned)block[1], (unsigned)block[2], 0U, stream,
                         values, NULL);
}

static int driver_finish(void) { return CALL_IN_CONTEXT("cuCtxSynchronize", "hipDeviceSynchronize"); }
