/* Transactional execution of a region on the device. This follows memory.c in one file.

   Until sdfg_device_commit, a region has changed only the device's copies. If the driver fails before that,
   those changes are discarded and the hook runs the region's CPU code instead. */
#include <setjmp.h>

static __thread jmp_buf *rollback_point;

static void try_roll_back(int error, const char *cause) {
  if (!is_uncommitted || (has_launched && overwrites_only_copy)) return;
  report_fallback(error, cause);
  if (cause != OUT_OF_MEMORY) state = UNUSABLE;
  is_uncommitted = 0;
  for (device_mapping *mapping = mappings; mapping < mappings + mapping_count; mapping++)
    mapping->is_dirty &= !mapping->is_discardable;
  sdfg_device_release();
  longjmp(*rollback_point, 1);
}

void sdfg_device_commit(void) {
  PRESERVE_HOST_STATE;
  check_status(driver_finish(), running_region);
  is_uncommitted = 0;
  for (device_mapping *mapping = mappings; mapping < mappings + mapping_count; mapping++) mapping->is_discardable = 0;
}

/* Run the region on `frame`, and unmap all arrays that its data scope does not keep on the device. */
static int run_transaction(void *frame) {
  jmp_buf context_buffer;
  rollback_point = &context_buffer;
  if (setjmp(context_buffer)) return restore_host_state(&entry_state), 0;
  int statement_count = running_region->device_code(frame);
  is_uncommitted = 0;
  if (statement_count && owns_device) {
    PRESERVE_HOST_STATE;
    evict_host_only_mappings();
  }
  if (!statement_count || !running_region->keeps_arrays || host_only_count > MAX_HOST_RANGES) sdfg_device_release();
  return statement_count;
}

int sdfg_offload_region(sdfg_region *region, void *frame) {
  running_region = region, region->code = run_transaction;
  return sdfg_enter_region(region, frame);
}
