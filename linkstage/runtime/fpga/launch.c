/* Kernel launches on an FPGA. */

void sdfg_device_run_kernel(sdfg_module *module, int kernel, int count, sdfg_argument *arguments) {
  PRESERVE_HOST_STATE;
  arguments[count - 1].value = &results.buffer;
  int error = run_kernel(running_region, module->kernels[kernel].handle, count - !arguments[count - 1].size, arguments);
#if SDFG_IS_SIMULATED /* A simulation must report a design error, not fall back. */
  if (error == DESIGN_ERROR) abort_region(error, running_region);
#endif
  check_status(error, running_region);
  has_launched = 1;
}
