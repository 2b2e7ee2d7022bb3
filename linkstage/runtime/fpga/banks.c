/* Allocation in an FPGA's memory banks. Every port reaches every bank, so an array never moves between
   kernels. Each array goes to the least loaded bank, which spreads the arrays of one kernel. */

enum { MAX_BUFFERS = 4096 };
static long bank_used_bytes[SDFG_BANKS];
static struct {
  void *buffer;
  long bytes;
  int bank;
} allocations[MAX_BUFFERS];
static int allocation_count;

static int driver_allocate(void **buffer, long bytes) {
  int bank = 0;
  for (int other = 1; other < SDFG_BANKS; other++)
    if (bank_used_bytes[other] < bank_used_bytes[bank]) bank = other;
  if (allocation_count == MAX_BUFFERS || bytes > SDFG_BANK_BYTES - bank_used_bytes[bank])
    return failed_call = "finding a bank with enough free memory", -1;
  TRY(allocate_in_bank(buffer, bytes, bank));
  allocations[allocation_count++] = (__typeof__(*allocations)){*buffer, bytes, bank};
  return bank_used_bytes[bank] += bytes, 0;
}

static int driver_free(void *buffer) {
  for (int index = allocation_count; index--;)
    if (allocations[index].buffer == buffer)
      bank_used_bytes[allocations[index].bank] -= allocations[index].bytes,
          allocations[index] = allocations[--allocation_count];
  return free_buffer(buffer);
}
