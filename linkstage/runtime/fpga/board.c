/* The FPGA part of the OpenCL driver, for AMD's run time (XRT). One bitstream in the program holds all its
   kernels. */

enum { DEVICE_TYPE_ACCELERATOR = 1 << 3, DEVICE_NAME = 0x102B };
#define MEM_EXT_PTR_XILINX (1uL << 31)
#define MEM_TOPOLOGY (1u << 31)

extern const unsigned char sdfg_bitstream[], sdfg_bitstream_end[];
static void *program;

/* Return whether `candidate` is an SDFG_BOARD. Its device name is its shell's, such as
   xilinx_u55c_gen3x16_xdma_base_3. */
static _Bool is_target_board(void *candidate) {
  char name[256] = "";
  CALL("clGetDeviceInfo", candidate, DEVICE_NAME, sizeof name - 1, name, NULL);
  return strstr(name, "_" SDFG_BOARD "_");
}

static int driver_open(void) {
  const unsigned char *bitstream = sdfg_bitstream;
  const long bytes = sdfg_bitstream_end - sdfg_bitstream;
  int error = 0;
  TRY(open_device(is_target_board, DEVICE_TYPE_ACCELERATOR, "finding an Alveo " SDFG_BOARD));
  program = CALL_AS(void *, "clCreateProgramWithBinary", context, 1, &device, &bytes, &bitstream, NULL, &error);
  return error;
}

static int driver_load(sdfg_module *module) {
  int error = 0;
  for (int index = 0; index < module->count && !error; index++)
    module->kernels[index].handle =
        CALL_AS(void *, "clCreateKernel", program, ((const sdfg_hls_kernel *)module->image)[index].name, &error);
  return error;
}

static int allocate_in_bank(void **buffer, long bytes, int bank) {
  struct {
    unsigned flags;
    void *host, *parameter;
  } extension = {bank | MEM_TOPOLOGY};
  int error = 0;
  *buffer = CALL_AS(void *, "clCreateBuffer", context, MEM_READ_WRITE | MEM_EXT_PTR_XILINX, bytes, &extension, &error);
  return error;
}

static int free_buffer(void *buffer) { return CALL("clReleaseMemObject", buffer); }

static int run_kernel(sdfg_region *region, void *kernel, int count, const sdfg_argument *arguments) {
  TRY(set_arguments(kernel, count, arguments));
  return CALL("clEnqueueTask", queue, kernel, 0, NULL, NULL);
}
