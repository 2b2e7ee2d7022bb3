/* The GPU part of the OpenCL driver. */

enum { DEVICE_TYPE_GPU = 1 << 2 };
enum { DEVICE_SINGLE_FP_CONFIG = 0x101B, DEVICE_DOUBLE_FP_CONFIG = 0x1032 };
enum { DEVICE_MAX_WORK_GROUP_SIZE = 0x1004, DEVICE_MAX_WORK_ITEM_SIZES = 0x1005 };
enum { DEVICE_MAX_PARAMETER_SIZE = 0x1017, DEVICE_LOCAL_MEM_SIZE = 0x1023 };
enum { KERNEL_NUM_ARGS = 0x1191, KERNEL_WORK_GROUP_SIZE = 0x11B0, KERNEL_LOCAL_MEM_SIZE = 0x11B2 };
enum { LAUNCH_OUT_OF_MEMORY = -4, OUT_OF_RESOURCES = -5, MAX_DIMENSIONS = 16 };
enum { FP_DENORM = 1, FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7 };

static long max_block_extents[MAX_DIMENSIONS], max_group_threads, max_parameter_bytes, max_local_bytes;

static _Bool has_ieee_arithmetic(void *candidate) {
  unsigned long single_config = 0, double_config = 0, required_flags = FP_DENORM | FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  CALL("clGetDeviceInfo", candidate, DEVICE_SINGLE_FP_CONFIG, sizeof single_config, &single_config, NULL);
  CALL("clGetDeviceInfo", candidate, DEVICE_DOUBLE_FP_CONFIG, sizeof double_config, &double_config, NULL);
  return (single_config & required_flags) == required_flags && double_config;
}

static int driver_open(void) {
  TRY(open_device(has_ieee_arithmetic, DEVICE_TYPE_GPU, "finding a device with IEEE arithmetic"));
  TRY(CALL("clGetDeviceInfo", device, DEVICE_MAX_WORK_ITEM_SIZES, sizeof max_block_extents, max_block_extents, NULL));
  TRY(CALL("clGetDeviceInfo", device, DEVICE_MAX_WORK_GROUP_SIZE, sizeof(long), &max_group_threads, NULL));
  TRY(CALL("clGetDeviceInfo", device, DEVICE_MAX_PARAMETER_SIZE, sizeof(long), &max_parameter_bytes, NULL));
  return CALL("clGetDeviceInfo", device, DEVICE_LOCAL_MEM_SIZE, sizeof(long), &max_local_bytes, NULL);
}

/* Create the kernel `name` of `program`. Fail if it exceeds a device limit, or allows fewer than
   `min_threads`. */
static int create_kernel(sdfg_device_kernel *kernel, void *program, const char *name, long min_threads) {
  int error = 0;
  unsigned argument_count;
  long local_bytes;
  kernel->handle = CALL_AS(void *, "clCreateKernel", program, name, &error);
  TRY(error ?: CALL("clGetKernelInfo", kernel->handle, KERNEL_NUM_ARGS, sizeof argument_count, &argument_count, NULL));
  TRY(CALL("clGetKernelWorkGroupInfo", kernel->handle, device, KERNEL_LOCAL_MEM_SIZE, sizeof(long), &local_bytes,
           NULL));
  TRY(CALL("clGetKernelWorkGroupInfo", kernel->handle, device, KERNEL_WORK_GROUP_SIZE, sizeof(long),
           &kernel->max_threads, NULL));
  if (kernel->max_threads > max_group_threads) kernel->max_threads = max_group_threads;
  if (argument_count * sizeof(long) > max_parameter_bytes)
    return failed_call = "CL_DEVICE_MAX_PARAMETER_SIZE", OUT_OF_RESOURCES;
  if (local_bytes > max_local_bytes) return failed_call = "CL_DEVICE_LOCAL_MEM_SIZE", OUT_OF_RESOURCES;
  return kernel->max_threads < min_threads ? failed_call = "CL_KERNEL_WORK_GROUP_SIZE", OUT_OF_RESOURCES : 0;
}

static int build_module(sdfg_module *module, long min_threads) {
  int error = 0;
  char name[32], options[80];
  sprintf(options, "-w -cl-fp32-correctly-rounded-divide-sqrt%s", module->is_untiled ? " -DSDFG_UNTILED" : "");
  void *program = CALL_AS(void *, "clCreateProgramWithSource", context, 1, &module->image, NULL, &error);
  TRY(error ?: CALL("clBuildProgram", program, 1, &device, options, NULL, NULL));
  for (int index = 0; index < module->count; index++) {
    format_kernel_name(name, index);
    TRY(create_kernel(&module->kernels[index], program, name, min_threads));
  }
  return 0;
}

/* Build `module`, falling back to untiled kernels. Tiled ones need local memory and a fixed work-group shape;
   the others adapt to any limit. */
static int driver_load(sdfg_module *module) {
  if (strstr(module->image, "SDFG_UNTILED")) {
    _Bool tile_fits = max_group_threads >= SDFG_BLOCK_THREADS && max_block_extents[0] >= SDFG_TILE_SIDE &&
                      max_block_extents[1] >= SDFG_TILE_SIDE;
    if (tile_fits && !build_module(module, SDFG_BLOCK_THREADS)) return 0;
    module->is_untiled = 1;
  }
  return build_module(module, 1);
}

static int driver_allocate(void **buffer, long bytes) {
  int error = 0;
  char zero = 0;
  *buffer = CALL_AS(void *, "clCreateBuffer", context, MEM_READ_WRITE + 0UL, bytes, NULL, &error);
  TRY(error);
  /* Write one byte, since the allocation may be committed only on first use. */
  error = CALL("clEnqueueWriteBuffer", queue, *buffer, 1, 0L, 1L, &zero, 0, NULL, NULL);
  if (error) CALL("clReleaseMemObject", *buffer);
  return error;
}

static int driver_free(void *buffer) { return CALL("clReleaseMemObject", buffer); }

static int driver_launch(void *kernel, const long *groups, const long *block, int count,
                         const sdfg_argument *arguments) {
  long threads[3] = {groups[0] * block[0], groups[1] * block[1], groups[2] * block[2]};
  TRY(set_arguments(kernel, count, arguments));
  return CALL("clEnqueueNDRangeKernel", queue, kernel, 3, NULL, threads, block, 0, NULL, NULL);
}
