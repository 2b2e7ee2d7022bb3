/* The run time of --sdfg-verify. Before a region runs, an instrumented copy of it runs, and then the
   statements as lifted. The stores of both are rolled back. At every address that either stored to, the
   region must then produce the value of the lifted code. */
#include <errno.h>
#include <fenv.h>
#include <pthread.h>

enum { MAX_SITES = 65535, CONTINUATION_BYTE = 65535, SLOT_BYTES = 16 };

typedef struct shadow_page {
  struct shadow_page *next, *next_in_bucket;
  char *start;
  char original[SDFG_PAGE_BYTES], expected[SDFG_PAGE_BYTES];
  unsigned short site_indices[SDFG_PAGE_BYTES]; /* At an element's first byte, the site that last stored to it. */
} shadow_page;

enum { BUCKET_COUNT = 1 << 18 };
static shadow_page *buckets[BUCKET_COUNT], *pages, **last_page = &pages, *free_pages;
static sdfg_access_site *sites[MAX_SITES];
static int site_count = 1;
static const sdfg_checks *active_checks;
static char (*results)[SLOT_BYTES];
static jmp_buf abort_context;
static const char *mismatch_address; /* The mismatching element. The stores are replayed to recover its subscripts. */
static long mismatch_subscripts[MAX_RANK];
static _Bool has_subscripts;

static void abort_program(void) {
  fflush(stdout);
  abort();
}

static shadow_page **get_bucket(const char *address) {
  return &buckets[(unsigned long)address / SDFG_PAGE_BYTES % BUCKET_COUNT];
}
static long get_page_offset(const char *address) { return (unsigned long)address % SDFG_PAGE_BYTES; }

static shadow_page *get_shadow_page(const char *address) {
  char *start = (char *)address - get_page_offset(address);
  for (shadow_page *page = *get_bucket(start); page; page = page->next_in_bucket)
    if (page->start == start) return page;
  shadow_page *new_page = free_pages ?: malloc(sizeof *new_page);
  if (!new_page)
    fprintf(stderr, "sdfg: cannot allocate shadow memory to verify the region at %s\n", active_checks->location),
        abort_program();
  if (new_page == free_pages) free_pages = new_page->next;
  memset(new_page->site_indices, 0, sizeof new_page->site_indices);
  new_page->start = start, new_page->next = 0, new_page->next_in_bucket = *get_bucket(start);
  *last_page = *get_bucket(start) = new_page, last_page = &new_page->next;
  return new_page;
}

void sdfg_record_store(void *address, sdfg_access_site *site, const long *subscripts) {
  if (is_in_local_array(address)) return;
  if (!site->index && site_count == MAX_SITES) sdfg_abort_check();
  if (!site->index) sites[site->index = site_count++] = site;
  if (address == mismatch_address && subscripts && site->rank <= MAX_RANK)
    memcpy(mismatch_subscripts, subscripts, site->rank * sizeof *subscripts), has_subscripts = 1;
  shadow_page *first = get_shadow_page(address), *page = first;
  if (first->site_indices[get_page_offset(address)] == site->index) return;
  for (char *byte = address; byte < (char *)address + site->size; byte++) {
    long index = get_page_offset(byte);
    if (!index) page = get_shadow_page(byte);
    if (!page->site_indices[index]) page->original[index] = *byte, page->site_indices[index] = CONTINUATION_BYTE;
  }
  first->site_indices[get_page_offset(address)] = site->index;
}

void sdfg_abort_check(void) { longjmp(abort_context, 1); }

#define FOR_EACH_STORED_BYTE(page, index)                  \
  for (shadow_page *page = pages; page; page = page->next) \
    for (long index = 0; index < SDFG_PAGE_BYTES; index++) \
      if (page->site_indices[index])

/* Run `code` on a copy of `frame`, record its stores as the expected values, and roll back memory, errno and
   the floating-point state. Return whether it completed. */
static _Bool run_and_roll_back(int (*code)(void *), const char *frame) {
  _Alignas(16) char frame_copy[active_checks->frame_bytes + SLOT_BYTES];
  const int saved_errno = errno;
  fenv_t environment;
  fegetenv(&environment);
  memcpy(frame_copy, frame, active_checks->frame_bytes);
  volatile _Bool has_completed = 0;
  if (!setjmp(abort_context)) has_completed = code(frame_copy);
  local_array_count = 0;
  FOR_EACH_STORED_BYTE(page, offset)
    page->expected[offset] = page->start[offset], page->start[offset] = page->original[offset];
  fesetenv(&environment), errno = saved_errno;
  return has_completed;
}

static void load_expected_value(const shadow_page *page, long offset, char *value) {
  for (int byte = 0; byte < sites[page->site_indices[offset]]->size; byte++)
    value[byte] = offset + byte < SDFG_PAGE_BYTES
                      ? page->expected[offset + byte]
                      : get_shadow_page(page->start + SDFG_PAGE_BYTES)->expected[offset + byte - SDFG_PAGE_BYTES];
}

static void abort_on_mismatch(const sdfg_access_site *site, const char *expected, const char *actual) {
  fputs("sdfg: verification fails at ", stderr);
  print_mismatch(stderr, site, has_subscripts ? mismatch_subscripts : 0, expected, actual);
  fprintf(stderr, " after the region at %s\n", active_checks->location);
  abort_program();
}

void sdfg_record_result(long index, const void *value, sdfg_access_site *site) {
  memcpy(results[index], value, site->size);
}

void sdfg_compare_result(long index, const void *value, sdfg_access_site *site) {
  site->max_magnitude = 1;
  update_max_magnitude(site, results[index]);
  if (!are_values_close(site, results[index], value, active_checks->allows_inexact))
    abort_on_mismatch(site, results[index], value);
}

static void compare_memory(const char *initial_frame) {
  char expected[SLOT_BYTES], actual[SLOT_BYTES];
  for (int index = 1; active_checks->allows_inexact && index < site_count; index++) sites[index]->max_magnitude = 0;
  if (active_checks->allows_inexact)
    FOR_EACH_STORED_BYTE(page, offset) {
      if (page->site_indices[offset] != CONTINUATION_BYTE)
        load_expected_value(page, offset, expected), update_max_magnitude(sites[page->site_indices[offset]], expected);
    }
  FOR_EACH_STORED_BYTE(page, offset) {
    if (page->site_indices[offset] == CONTINUATION_BYTE) continue;
    const sdfg_access_site *site = sites[page->site_indices[offset]];
    load_expected_value(page, offset, expected);
    if (are_values_close(site, expected, page->start + offset, active_checks->allows_inexact)) continue;
    memcpy(actual, mismatch_address = page->start + offset, site->size);
    FOR_EACH_STORED_BYTE(other, byte) other->start[byte] = other->original[byte];
    run_and_roll_back(active_checks->lifted, initial_frame);
    if (!has_subscripts && active_checks->optimized) run_and_roll_back(active_checks->optimized, initial_frame);
    abort_on_mismatch(site, expected, actual);
  }
}

int sdfg_verify_region(const sdfg_checks *checks, int (*enter)(sdfg_region *, void *), sdfg_region *region,
                       void *frame) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  char initial_frame[checks->frame_bytes + 1], expected_results[checks->result_count + 1][SLOT_BYTES];
  pthread_mutex_lock(&mutex);
  active_checks = checks, results = expected_results;
  memcpy(initial_frame, frame, checks->frame_bytes);
  const _Bool has_expectations =
      (!checks->optimized || run_and_roll_back(checks->optimized, frame)) && run_and_roll_back(checks->lifted, frame);
  const int statement_count = enter(region, frame), saved_errno = errno;
  if (statement_count && has_expectations) {
    fenv_t environment;
    fegetenv(&environment);
    compare_memory(initial_frame), checks->compare_results(frame);
    fesetenv(&environment), errno = saved_errno;
  }
  for (shadow_page *page = pages; page; page = page->next) *get_bucket(page->start) = 0;
  *last_page = free_pages, free_pages = pages, pages = 0, last_page = &pages;
  pthread_mutex_unlock(&mutex);
  return statement_count;
}
