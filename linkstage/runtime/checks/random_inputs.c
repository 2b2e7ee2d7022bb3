/* The run time of `sdfg verify`. Memory is initialized lazily, by the type of the lifted code's first access:
   a pointer gets a new array, and a number is derived from the seed. An integer at a fixed address may be a
   size, so it is listed in sdfg_size_inputs, where the caller can change it until the guards pass. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

enum { ARRAY_BYTES = 1 << 24, MAX_ARRAYS = 4096, MAX_CELLS = 1 << 20, MAX_SIZE_INPUTS = 256, MAX_RECORDED_RANK = 7 };
enum { SLOT_BYTES = 16, MAX_RESULTS = 1024, RED_ZONE_BYTES = 4096, CANARY_BYTE = 0x3F, FAULT = -1000000 };

typedef struct {
  char *address;
  sdfg_access_site *site; /* Of the last store, or null. */
  int size, bucket;
  long subscripts[MAX_RECORDED_RANK];
  char initial[SLOT_BYTES], expected[SLOT_BYTES];
} cell;

static char *arena;
static struct {
  char *low, *high;
} accessed_ranges[MAX_ARRAYS];
static cell cells[MAX_CELLS];
static int cell_table[2 * MAX_CELLS]; /* An open-addressing hash table of indices into `cells`, plus 1. */
static long array_count, cell_count, seed, default_size, max_access_count;
static char results[MAX_RESULTS][SLOT_BYTES];
static _Bool allows_inexact;
static sigjmp_buf abort_context;

long sdfg_access_count, sdfg_size_input_count,
    sdfg_size_inputs[MAX_SIZE_INPUTS][2]; /* Offset in the arena, and value. */
char sdfg_mismatch_message[MESSAGE_BYTES];

void sdfg_abort_check(void) { siglongjmp(abort_context, 1); }
static void handle_signal(int signal_number) { sdfg_abort_check(); }

static unsigned long compute_hash(unsigned long x) {
  for (int round = 0; round < 2; round++) x = (x ^ x >> 31) * 0x9E3779B97F4A7C15;
  return x ^ x >> 29;
}

/* Discard all inputs except sdfg_size_inputs. Return the arena, or null if it cannot be mapped. */
void *sdfg_reset_inputs(long new_seed, long size, long access_limit, long is_inexact) {
  arena = arena
              ?: mmap(0, (long)MAX_ARRAYS * ARRAY_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  while (cell_count) cell_table[cells[--cell_count].bucket] = 0;
  seed = new_seed, default_size = size, max_access_count = access_limit, allows_inexact = is_inexact;
  array_count = sdfg_access_count = 0;
  return arena == MAP_FAILED ? 0 : arena;
}

void sdfg_unmap_arena(void) { munmap(arena, (long)MAX_ARRAYS * ARRAY_BYTES), arena = 0; }

void *sdfg_create_array(void) {
  accessed_ranges[array_count].low = accessed_ranges[array_count].high = 0;
  return arena + array_count++ * ARRAY_BYTES + ARRAY_BYTES / 4;
}

static long get_size_input(const char *address) {
  for (long index = 0; index < sdfg_size_input_count; index++)
    if (sdfg_size_inputs[index][0] == address - arena) return sdfg_size_inputs[index][1];
  if (sdfg_size_input_count < MAX_SIZE_INPUTS)
    sdfg_size_inputs[sdfg_size_input_count][0] = address - arena,
    sdfg_size_inputs[sdfg_size_input_count++][1] = default_size;
  return default_size;
}

static void initialize_element(char *address, const sdfg_access_site *site, _Bool is_size_input) {
  for (int offset = 0; offset < site->size; offset += site->component_size) {
    const unsigned long random = compute_hash(address + offset - arena + compute_hash(seed));
    const double real = (0.25 + (random >> 11) * 0x1p-53) * (random % 4 ? 1 : -1);
    union {
      __int128 integer;
      float as_float;
      double as_double;
      long double as_long_double;
    } value = {0};
    if (site->kind == SDFG_POINTER && array_count == MAX_ARRAYS) sdfg_abort_check();
    if (site->kind == SDFG_POINTER)
      value.integer = (long)sdfg_create_array();
    else if (site->kind != SDFG_FLOATING)
      value.integer = site->size == 1 ? random % 2 : is_size_input ? get_size_input(address) : random % default_size;
    else if (site->component_size == 4)
      value.as_float = real;
    else if (site->component_size == 8)
      value.as_double = real;
    else
      value.as_long_double = real;
    memcpy(address + offset, &value, site->component_size);
  }
}

static cell *get_cell(char *address, const sdfg_access_site *site, _Bool is_size_input) {
  const unsigned long array_index = (address - arena) / ARRAY_BYTES, offset = (address - arena) % ARRAY_BYTES;
  if (address < arena || array_index >= array_count || offset < RED_ZONE_BYTES ||
      offset > ARRAY_BYTES - 2 * RED_ZONE_BYTES)
    sdfg_abort_check();
  int bucket = compute_hash((long)address) % (2 * MAX_CELLS);
  for (; cell_table[bucket]; bucket = (bucket + 1) % (2 * MAX_CELLS))
    if (cells[cell_table[bucket] - 1].address == address) {
      if (cells[cell_table[bucket] - 1].size != site->size) sdfg_abort_check(); /* Accessed with two different sizes. */
      return &cells[cell_table[bucket] - 1];
    }
  if (cell_count == MAX_CELLS) sdfg_abort_check();
  initialize_element(address, site, is_size_input);
  cell *new_cell = &cells[cell_count];
  *new_cell = (cell){address, 0, site->size, bucket};
  cell_table[bucket] = ++cell_count;
  memcpy(new_cell->initial, address, site->size), memcpy(new_cell->expected, address, site->size);
  if (!accessed_ranges[array_index].low || address < accessed_ranges[array_index].low)
    accessed_ranges[array_index].low = address;
  if (address > accessed_ranges[array_index].high) accessed_ranges[array_index].high = address;
  return new_cell;
}

/* Initialize the element at `address` on its first access, and return `address`. Abort the check if the
   access is misaligned or leaves the array of `base`, since no valid input has such strides. */
void *sdfg_record_access(void *address, const void *base, const sdfg_access_site *site, _Bool is_fixed) {
  if (++sdfg_access_count > max_access_count) sdfg_abort_check();
  if (is_in_local_array(address)) return address;
  if (base && ((char *)address - arena) / ARRAY_BYTES != ((char *)base - arena) / ARRAY_BYTES) sdfg_abort_check();
  if ((long)address % site->component_size) sdfg_abort_check();
  get_cell(address, site, is_fixed);
  return address;
}

void sdfg_record_store(void *address, sdfg_access_site *site, const long *subscripts) {
  if (is_in_local_array(address)) return;
  cell *stored_cell = get_cell(address, site, 0);
  stored_cell->site = site;
  if (subscripts && site->rank <= MAX_RECORDED_RANK)
    memcpy(stored_cell->subscripts, subscripts, site->rank * sizeof *subscripts);
}

/* Return the result of `code` on `frame`, or FAULT if it crashes or exceeds `milliseconds` of CPU time. */
long sdfg_run_with_timeout(int (*code)(void *), void *frame, long milliseconds) {
  static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGVTALRM};
  volatile long result = FAULT;
  for (unsigned index = 0; index < sizeof signals / sizeof *signals; index++) signal(signals[index], handle_signal);
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0}, {milliseconds / 1000, milliseconds % 1000 * 1000}}, 0);
  if (!sigsetjmp(abort_context, 1)) result = code(frame);
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, 0);
  for (unsigned index = 0; index < sizeof signals / sizeof *signals; index++) signal(signals[index], SIG_DFL);
  local_array_count = 0;
  return result;
}

/* Record the current memory as the expected output and, if `is_input` is set, also as the input. */
void sdfg_snapshot_memory(long is_input) {
  for (cell *current = cells; current < cells + cell_count; current++) {
    memcpy(current->expected, current->address, current->size);
    if (is_input)
      memcpy(current->initial, current->address, current->size), current->site = 0;
    else if (current->site)
      update_max_magnitude(current->site, current->expected);
  }
}

/* Restore the inputs. With `adds_canaries`, first fill their surroundings with CANARY_BYTE to detect stray
   stores. */
void sdfg_restore_inputs(long adds_canaries) {
  for (long index = 0; adds_canaries && index < array_count; index++)
    if (accessed_ranges[index].low)
      memset(accessed_ranges[index].low - RED_ZONE_BYTES, CANARY_BYTE,
             accessed_ranges[index].high - accessed_ranges[index].low + 2 * RED_ZONE_BYTES);
  for (cell *current = cells; current < cells + cell_count; current++)
    memcpy(current->address, current->initial, current->size);
  *sdfg_mismatch_message = 0;
}

static void record_mismatch(const sdfg_access_site *site, const long *subscripts, const char *expected,
                            const char *actual) {
  FILE *text = *sdfg_mismatch_message ? 0 : fmemopen(sdfg_mismatch_message, MESSAGE_BYTES, "w");
  if (text)
    print_mismatch(text, site, site->rank <= MAX_RECORDED_RANK ? subscripts : 0, expected, actual), fclose(text);
}

void sdfg_record_result(long index, const void *value, sdfg_access_site *site) {
  memcpy(results[index % MAX_RESULTS], value, site->size);
}

void sdfg_compare_result(long index, const void *value, sdfg_access_site *site) {
  site->max_magnitude = 1;
  update_max_magnitude(site, results[index % MAX_RESULTS]);
  if (index < MAX_RESULTS && !are_values_close(site, results[index], value, allows_inexact))
    record_mismatch(site, 0, results[index], value);
}

void sdfg_compare_memory(void) {
  _Bool has_stray_store = 0;
  for (cell *current = cells; current < cells + cell_count; current++) {
    if (current->site && !are_values_close(current->site, current->expected, current->address, allows_inexact))
      record_mismatch(current->site, current->subscripts, current->expected, current->address);
    has_stray_store |= !current->site && memcmp(current->expected, current->address, current->size);
  }
  for (cell *current = cells; current < cells + cell_count; current++)
    memset(current->address, CANARY_BYTE, current->size);
  for (long index = 0; index < array_count; index++)
    for (char *byte = accessed_ranges[index].low - RED_ZONE_BYTES;
         accessed_ranges[index].low && byte < accessed_ranges[index].high + RED_ZONE_BYTES; byte++)
      has_stray_store |= *byte != CANARY_BYTE;
  if (has_stray_store && !*sdfg_mismatch_message)
    strcpy(sdfg_mismatch_message, "the optimized code stores to an element that the original does not write");
}
