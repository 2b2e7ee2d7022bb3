/* The files written at exit: SDFG_STATS and SDFG_TRACE. This follows regions.c in one file. */

enum { MAX_EVENTS = 1 << 20 };

typedef struct {
  const sdfg_region *region;
  const char *kind;
  long start_time, end_time, thread, bytes;
} trace_event;
static trace_event *events;
static long event_count;

void sdfg_record_event(const sdfg_region *region, const char *kind, long start_time, long bytes) {
  static __thread long thread;
  if (!*trace_path) return;
  long index = ATOMIC_ADD(event_count, 1), end_time = sdfg_get_nanoseconds();
  if (events && index < MAX_EVENTS)
    events[index] = (trace_event){region, kind, start_time, end_time, thread ?: (thread = syscall(SYS_gettid)), bytes};
}

static void allocate_trace_events(void) { events = calloc(MAX_EVENTS, sizeof *events); }

/* Open the JSON list at `path` for appending elements. Each shared library has its own run time: the first to
   write stores the process ID in the environment variable `writer_variable`, and the others append to its
   list. */
static FILE *open_json_list(const char *path, const char *writer_variable, const char *prefix, const char *suffix) {
  const char *last_writer = getenv(writer_variable);
  char pid[24];
  snprintf(pid, sizeof pid, "%ld", (long)owner_pid);
  FILE *file = last_writer && !strcmp(last_writer, pid) ? fopen(path, "r+") : NULL;
  if (file) {
    fputs(fseek(file, -(long)strlen(suffix), SEEK_END) ? prefix : ",\n ", file);
  } else if ((file = fopen(path, "w"))) {
    setenv(writer_variable, pid, 1);
    fputs(prefix, file);
  }
  return file;
}

static void close_json_list(FILE *file, const char *suffix, const char *variable, const char *path) {
  if (file) fputs(suffix, file);
  if (!file || fclose(file)) fprintf(stderr, "sdfg: cannot write %s to %s: %s\n", variable, path, strerror(errno));
}

/* Write SDFG_STATS. Fractions are printed as two integers, since %f depends on the program's locale. */
static void write_stats(void) {
  FILE *file = open_json_list(stats_path, "SDFG_STATS_WRITER", "[", "]\n");
  for (int index = 0; file && index < sdfg_region_count; index++) {
    const sdfg_region *region = &sdfg_regions[index];
    fprintf(file,
            "%s{\"region\": %s, \"target\": \"%s\", \"runs\": %ld, \"fallbacks\": %ld, "
            "\"threads\": %ld, \"seconds\": %ld.%09ld",
            index ? ",\n " : "", region->name, region->target ?: "cpu", region->run_count, region->fallback_count,
            region->thread_count, region->nanoseconds / 1000000000, region->nanoseconds % 1000000000);
    if (region->target)
      fprintf(file, ", \"bytes_to_device\": %ld, \"bytes_to_host\": %ld", region->bytes_to_device,
              region->bytes_to_host);
    if (region->write_more_stats) region->write_more_stats(region, file);
    if (sdfg_is_profiling) {
      fprintf(file, ", \"flops\": %ld, \"bytes\": %ld, \"failed_guards\": [", region->flops, region->bytes);
      for (const sdfg_guard_failure *failure = region->failures; failure; failure = failure->next)
        fprintf(file, "[%s, %ld]%s", failure->guard, failure->count, failure->next ? ", " : "");
      fputs("]", file);
    }
    fputs("}", file);
  }
  close_json_list(file, "]\n", "SDFG_STATS", stats_path);
}

static void write_trace(void) {
  FILE *file = open_json_list(trace_path, "SDFG_TRACE_WRITER", "{\"traceEvents\": [\n ", "]}\n");
  const long count = !events ? 0 : event_count < MAX_EVENTS ? event_count : MAX_EVENTS;
  if (file)
    fprintf(
        file,
        "{\"name\": \"process_name\", \"ph\": \"M\", \"pid\": %ld, \"tid\": %ld, \"ts\": 0, "
            "\"args\": {\"name\": \"sdfg\"}}",
        (long)owner_pid, (long)owner_pid);
  for (const trace_event *event = events; file && event < events + count; event++) {
    if (!event->region) continue; /* Another thread is still writing this event. */
    const long duration = event->end_time - event->start_time;
    fprintf(file,
            ",\n {\"name\": %s, \"cat\": \"%s\", \"ph\": \"X\", \"ts\": %ld.%03ld, \"dur\": %ld.%03ld, "
            "\"pid\": %ld, \"tid\": %ld, \"args\": {\"target\": \"%s\"",
            event->region->name, event->bytes ? "transfer" : event->kind, event->start_time / 1000,
            event->start_time % 1000, duration / 1000, duration % 1000, (long)owner_pid, event->thread,
            event->region->target ?: "cpu");
    if (event->bytes) fprintf(file, ", \"direction\": \"%s\", \"bytes\": %ld", event->kind, event->bytes);
    fputs("}}", file);
  }
  close_json_list(file, "]}\n", "SDFG_TRACE", trace_path);
  if (event_count > count)
    fprintf(stderr, "sdfg: the trace holds only the first %ld of %ld events\n", count, event_count);
}

/* Write the statistics and the trace. Priority 101 runs last, after destructors that may still enter regions. */
__attribute__((destructor(101))) static void write_output_files(void) {
  if (owner_pid != getpid() || !sdfg_region_count) return;
  if (*stats_path) write_stats();
  if (*trace_path) write_trace();
}
