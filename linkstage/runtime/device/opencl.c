/* The part of the OpenCL driver that GPUs and FPGAs share. */

enum { MEM_READ_WRITE = 1, MAX_PLATFORMS = 16, DEVICE_NOT_FOUND = -1 };
static void *device, *context, *queue;

/* Open the first device for which `is_suitable` holds, preferring `preferred_type`. On failure, `description`
   becomes failed_call. */
static int open_device(_Bool (*is_suitable)(void *), unsigned long preferred_type, const char *description) {
  void *platforms[MAX_PLATFORMS], *candidate;
  unsigned count;
  int error = 0;
  TRY(open_library((const char *[]){"libOpenCL.so.1", 0}));
  TRY(CALL("clGetPlatformIDs", MAX_PLATFORMS, platforms, &count));
  for (int accepts_any_type = 0; accepts_any_type < 2; accepts_any_type++)
    for (unsigned index = 0; index < count && index < MAX_PLATFORMS && !device; index++)
      if (!CALL("clGetDeviceIDs", platforms[index], accepts_any_type ? 0xFFFFFFFFUL : preferred_type, 1, &candidate,
                NULL) &&
          is_suitable(candidate))
        device = candidate;
  if (!device) return failed_call = description, DEVICE_NOT_FOUND;
  context = CALL_AS(void *, "clCreateContext", NULL, 1, &device, NULL, NULL, &error);
  if (!error) queue = CALL_AS(void *, "clCreateCommandQueue", context, device, 0UL, &error);
  return error;
}

static int set_arguments(void *kernel, int count, const sdfg_argument *arguments) {
  for (int index = 0; index < count; index++)
    TRY(CALL("clSetKernelArg", kernel, index, arguments[index].size, arguments[index].value));
  return 0;
}

static int driver_upload(void *buffer, long offset, const void *source, long bytes) {
  return CALL("clEnqueueWriteBuffer", queue, buffer, 1, offset, bytes, source, 0, NULL, NULL);
}

static int driver_download(void *buffer, long offset, void *destination, long bytes) {
  return CALL("clEnqueueReadBuffer", queue, buffer, 1, offset, bytes, destination, 0, NULL, NULL);
}

static int driver_finish(void) { return CALL("clFinish", queue); }
