/* The driver that simulates a board. A kernel, and each of its processes, is a coroutine that runs until it
   blocks on a stream. If all are blocked, the design has deadlocked. */
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { MAX_PROCESSES = 1024, HEADER_BYTES = 256, DESIGN_ERROR = 1, STACK_ALLOCATION_ERROR = 2 };
#define STACK_BYTES (128L << 20) /* On-chip memories are local arrays. */

typedef struct {
  ucontext_t start;
  jmp_buf resume; /* Unlike swapcontext, longjmp makes no system call. */
  char *stack;
  const char *call, *stream;
  void (*body)(void *);
  void *closure;
  const long *count; /* The process is blocked while this equals `blocking_value`. */
  long blocking_value;
  _Bool has_ended;
} process;

/* The launch count and the bytes per port, for one kernel of one region. */
typedef struct kernel_stats {
  struct kernel_stats *next;
  const sdfg_region *region;
  const sdfg_hls_kernel *kernel_info;
  long launch_count, argument_count, bytes[];
} kernel_stats;

static process processes[MAX_PROCESSES], *active_process;
static long process_count, live_process_count, depth_limit;
static jmp_buf scheduler;
static int error_code;
static kernel_stats *stats_list, *active_stats;

static int driver_open(void) {
  depth_limit = atol(getenv("SDFG_FIFO_DEPTH") ?: "0");
  return 0;
}

static int driver_finish(void) { return 0; }

static int driver_load(sdfg_module *module) {
  for (int index = 0; index < module->count; index++)
    module->kernels[index].handle = (sdfg_hls_kernel *)module->image + index;
  return 0;
}

/* Allocate `bytes`, filled with a poison pattern that exposes reads of data that was never uploaded. */
static int allocate_in_bank(void **buffer, long bytes, int bank) {
  char *memory = aligned_alloc(HEADER_BYTES, HEADER_BYTES + bytes);
  if (!memory) return failed_call = "malloc", -1;
  *(long *)memory = bytes;
  return *buffer = memset(memory + HEADER_BYTES, 0xA5, bytes), 0;
}

static int free_buffer(void *buffer) { return free((char *)buffer - HEADER_BYTES), 0; }
long sdfg_get_buffer_bytes(const void *buffer) { return *(const long *)((const char *)buffer - HEADER_BYTES); }

static int driver_upload(void *buffer, long offset, const void *source, long bytes) {
  return memcpy((char *)buffer + offset, source, bytes), 0;
}

static int driver_download(void *buffer, long offset, void *destination, long bytes) {
  return memcpy(destination, (char *)buffer + offset, bytes), 0;
}

long sdfg_limit_stream_depth(long declared_depth) {
  return 0 < depth_limit && depth_limit < declared_depth ? depth_limit : declared_depth;
}
long *sdfg_get_port_counter(int argument) { return &active_stats->bytes[argument]; }

void sdfg_report_design_error(const char *message, const char *name) {
  fprintf(stderr, "sdfg: in %s, %s %s\n", active_stats->kernel_info->name, message, name);
  error_code = DESIGN_ERROR;
  if (active_process) _longjmp(scheduler, 1);
}

void sdfg_wait_for_change(const long *count, long blocking_value, const char *stream) {
  active_process->count = count, active_process->blocking_value = blocking_value, active_process->stream = stream;
  if (!_setjmp(active_process->resume)) _longjmp(scheduler, 1);
}

static void run_active_process(void) {
  active_process->body(active_process->closure);
  active_process->has_ended = 1, live_process_count--;
  _longjmp(scheduler, 1);
}

static __attribute__((noinline)) void resume_active_process(void) {
  if (_setjmp(scheduler)) return;
  if (active_process->count) _longjmp(active_process->resume, 1);
  setcontext(&active_process->start);
}

void sdfg_spawn_process(const char *call, void (*body)(void *), void *closure) {
  if (process_count == MAX_PROCESSES) return sdfg_report_design_error("the process limit is exceeded by", call);
  process *new_process = &processes[process_count];
  char *stack = new_process->stack
                    ?: mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) { /* A kernel spawns all its processes before any of them runs. */
    error_code = STACK_ALLOCATION_ERROR;
    if (active_process) _longjmp(scheduler, 1);
    return;
  }
  *new_process = (process){.stack = stack, .call = call, .body = body, .closure = closure};
  getcontext(&new_process->start);
  new_process->start.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
  makecontext(&new_process->start, run_active_process, 0);
  process_count++, live_process_count++;
}

void sdfg_join_processes(void) {
  while (live_process_count > 1) sdfg_wait_for_change(&live_process_count, live_process_count, 0);
}

static void report_deadlock(void) {
  active_process = 0;
  sdfg_report_design_error("there is a deadlock among these", "processes:");
  for (process *blocked = processes; blocked < processes + process_count; blocked++)
    if (!blocked->has_ended && blocked->stream)
      fprintf(stderr, "  %.*s waits for %s, which is %s\n", (int)strcspn(blocked->call, "<("), blocked->call,
              blocked->stream, blocked->blocking_value ? "full" : "empty");
}

static void write_kernel_stats(const sdfg_region *region, void *file) {
  const char *separator = ", \"kernels\": [";
  for (const kernel_stats *stats = stats_list; stats; stats = stats->next) {
    if (stats->region != region) continue;
    fprintf(file, "%s{\"kernel\": \"%s\", \"launches\": %ld, \"ports\": [", separator, stats->kernel_info->name,
            stats->launch_count);
    for (long index = 0, port_count = 0; index < stats->argument_count; index++)
      if (stats->kernel_info->labels[index])
        fprintf(file, "%s{%s: %ld}", port_count++ ? ", " : "", stats->kernel_info->labels[index], stats->bytes[index]);
    fputs("]}", file), separator = ", ";
  }
  fputs("]", file);
}

static int run_kernel(sdfg_region *region, void *kernel, int count, const sdfg_argument *arguments) {
  kernel_stats **link = &stats_list;
  while (*link && ((*link)->region != region || (*link)->kernel_info != kernel)) link = &(*link)->next;
  if (!*link && !(*link = calloc(1, sizeof **link + count * sizeof(long)))) return failed_call = "calloc", -1;
  active_stats = *link;
  active_stats->region = region, active_stats->kernel_info = kernel, active_stats->argument_count = count,
  active_stats->launch_count++;
  region->write_more_stats = write_kernel_stats;
  const void *values[count + 1];
  for (int index = 0; index < count; index++) values[index] = arguments[index].value;
  process_count = live_process_count = 0, active_process = 0;
  sdfg_spawn_process(active_stats->kernel_info->name, (void (*)(void *))active_stats->kernel_info->entry, values);
  while (live_process_count && !error_code) {
    _Bool has_progress = 0;
    for (active_process = processes; active_process < processes + process_count && !error_code; active_process++) {
      if (active_process->has_ended ||
          (active_process->count && *active_process->count == active_process->blocking_value))
        continue;
      has_progress = 1;
      resume_active_process();
    }
    if (!has_progress) report_deadlock();
  }
  return failed_call = error_code == STACK_ALLOCATION_ERROR ? "mmap" : "the simulation", error_code;
}
