/* The work-stealing thread pool.

   A loop is divided into chunks, and each thread's queue gets a contiguous range of them. The range is the
   same on every call, so that data stays in that thread's cache. A thread with an empty queue steals from the
   end of another queue. The caller therefore never waits for a worker to start, only for chunks that are
   running. */
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <limits.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sdfg.h"

#define CACHE_ALIGNED __attribute__((aligned(64)))
enum { MAX_CHUNKS_PER_THREAD = 16 };
/* Generated code needs a fraction of the smaller size, which applies under an address-space limit. */
enum { STACK_BYTES = 1 << 20, SMALL_STACK_BYTES = 256 << 10 };
/* Durations, in nanoseconds. */
enum { WORKER_SPIN_TIME = 300000, CALLER_SPIN_TIME = 100000, MIN_STALL_TIME = 1000000, MAX_BACKOFF_TIME = 200000000 };
enum { START_THRESHOLD = 400000, WAKE_THRESHOLD = 20000 };
enum { ROUND_TIME = 2000000, MIN_TRIAL_INTERVAL = 8, MAX_TRIAL_INTERVAL = 256 };
enum { LARGE_LOOP_CYCLES = 1000000 }; /* From this cost on, threads are assumed to be profitable. */
enum { NOT_STARTED, RUNNING, EXITED };

static struct {
  CACHE_ALIGNED _Atomic unsigned long queue;
  _Atomic int state;
  pthread_t thread;
  jmp_buf exit_context;
} workers[SDFG_MAX_THREADS];

/* The current parallel loop. A worker reads it only while it owns a chunk, so it never sees a partial update. */
static struct {
  CACHE_ALIGNED sdfg_task *task;
  const void *context;
  const sdfg_scratch *scratch;
  pthread_t caller;
  long start, trip_count, chunk_count;
  fenv_t environment;
  CACHE_ALIGNED _Atomic int pending_chunks, is_caller_blocked, exceptions;
  _Atomic unsigned long last_error; /* The chunk index in the high half, its errno in the low half. */
} job;

static CACHE_ALIGNED _Atomic int generation, job_thread_count, blocked_worker_count, is_shutting_down;
static CACHE_ALIGNED void *_Atomic pool_owner; /* The one call of sdfg_split that may use the pool. */
static long serial_until, worker_limit, worker_stack_bytes;

/* pool_signals.c */
static void mask_fault_signals(int how), intercept_faults(void), restore_program_actions(void);
static void abort_job(void), reset_signal_state(void), register_exit_handler(void);
static void call_with_signals_blocked(void function(void));

static int call_futex(_Atomic int *word, int operation, int value, const struct timespec *timeout) {
  return syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, timeout, 0, 0);
}

static inline void pause_cpu(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/* A queue is one atomic word: the next chunk, the end of the range, and the number of threads that the job
   has scratch memory for. That number keeps a late thread out of a later job that excludes it. */
enum { NEXT_SHIFT = 32, END_SHIFT = 16, FIELD_MASK = 0xffff };

/* Pop a chunk from the queue of thread `owner` for the thread `claimant`. Return -1 if none is available. */
static long claim_chunk(long owner, _Bool from_end, long claimant) {
  unsigned long queue = atomic_load_explicit(&workers[owner].queue, memory_order_relaxed);
  for (;;) {
    const long next = queue >> NEXT_SHIFT, end = queue >> END_SHIFT & FIELD_MASK;
    if (next >= end || claimant >= (long)(queue & FIELD_MASK)) return -1;
    const unsigned long remaining_queue = from_end ? queue - (1UL << END_SHIFT) : queue + (1UL << NEXT_SHIFT);
    if (atomic_compare_exchange_weak(&workers[owner].queue, &queue, remaining_queue)) return from_end ? end - 1 : next;
  }
}

static long get_chunk_start(long chunk) {
  return job.start + job.trip_count / job.chunk_count * chunk +
         job.trip_count % job.chunk_count * chunk / job.chunk_count;
}

static void run_chunk(long chunk, long index) {
  char *scratch = index && job.scratch ? job.scratch->worker_memory + (index - 1) * job.scratch->worker_bytes : 0;
  errno = 0;
  job.task(job.context, get_chunk_start(chunk), get_chunk_start(chunk + 1), scratch);
  unsigned long error = errno ? (unsigned long)chunk << 32 | (unsigned)errno : 0, previous_error = 0;
  while (previous_error < error && !atomic_compare_exchange_weak(&job.last_error, &previous_error, error)) {}
}

/* Run the chunks in the queue of `thread_index`, then steal from the other queues. */
static void process_queues(long thread_index) {
  int completed_count = 0, thread_count = atomic_load(&job_thread_count);
  for (long step = 0; thread_index < thread_count && step < thread_count; step++)
    for (long chunk; (chunk = claim_chunk((thread_index + step) % thread_count, step > 0, thread_index)) >= 0;
         completed_count++) {
      if (thread_index && !completed_count) fesetenv(&job.environment);
      run_chunk(chunk, thread_index);
    }
  if (!completed_count) return;
  if (thread_index) atomic_fetch_or(&job.exceptions, fetestexcept(FE_ALL_EXCEPT));
  if (atomic_fetch_sub(&job.pending_chunks, completed_count) == completed_count && atomic_load(&job.is_caller_blocked))
    call_futex(&job.pending_chunks, FUTEX_WAKE, 1, 0);
}

/* Wait until `generation` differs from `seen_generation`. Return 0 after a timeout of one second, so that a
   process can exit once the program's last thread has ended. */
static _Bool wait_for_job(int seen_generation) {
  for (long deadline = sdfg_get_nanoseconds() + WORKER_SPIN_TIME; sdfg_get_nanoseconds() < deadline; sched_yield())
    for (int spin = 0; spin < 200; spin++, pause_cpu())
      if (atomic_load(&generation) != seen_generation) return 1;
  atomic_fetch_add(&blocked_worker_count, 1);
  call_futex(&generation, FUTEX_WAIT, seen_generation, &(struct timespec){.tv_sec = 1});
  atomic_fetch_sub(&blocked_worker_count, 1);
  return atomic_load(&generation) != seen_generation;
}

static void *run_worker(void *thread_index) {
  if (!setjmp(workers[(long)thread_index].exit_context)) {
    mask_fault_signals(SIG_UNBLOCK);
    int seen_generation;
    do {
      seen_generation = atomic_load(&generation);
      process_queues((long)thread_index);
    } while (!atomic_load(&is_shutting_down) && wait_for_job(seen_generation));
  }
  mask_fault_signals(SIG_BLOCK);
  atomic_store(&workers[(long)thread_index].state, EXITED);
  return 0;
}

/* Reset the pool to its initial state. No worker may be running. */
static void reset_pool(void) {
  for (int index = 0; index < SDFG_MAX_THREADS; index++) workers[index].state = NOT_STARTED, workers[index].queue = 0;
  reset_signal_state();
  job.caller = 0, job.is_caller_blocked = blocked_worker_count = 0;
  pool_owner = 0;
}

static void join_worker(long index) {
  if (workers[index].state == NOT_STARTED) return;
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  pthread_join(workers[index].thread, 0);
  pthread_setcancelstate(cancel_state, 0);
  workers[index].state = NOT_STARTED;
}

static int add_thread_local_bytes(struct dl_phdr_info *module, size_t size, void *total) {
  for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
    if (segment->p_type == PT_TLS) *(long *)total += segment->p_memsz + segment->p_align;
  return 0;
}

/* Set worker_stack_bytes and worker_limit. Each stack also holds a copy of the program's thread-local
   variables. Most of an address-space or task limit is left to the program. */
static void compute_worker_limits(void) {
  static long task_limit = -1;
  if (task_limit < 0) task_limit = sdfg_get_task_limit(), pthread_atfork(0, 0, reset_pool);
  long thread_local_bytes = 1, address_space_bytes = sdfg_get_address_space_limit();
  dl_iterate_phdr(add_thread_local_bytes, &thread_local_bytes);
  worker_stack_bytes = (address_space_bytes < LONG_MAX ? SMALL_STACK_BYTES : STACK_BYTES) + thread_local_bytes;
  worker_limit = address_space_bytes / SDFG_ADDRESS_SPACE_DIVISOR / worker_stack_bytes;
  if (worker_limit > SDFG_WORKER_MEMORY_BYTES / thread_local_bytes)
    worker_limit = SDFG_WORKER_MEMORY_BYTES / thread_local_bytes;
  if (worker_limit > task_limit / 4) worker_limit = task_limit / 4;
}

/* Start the missing workers, which inherit the signal mask. If pthread_create fails, the other threads steal
   the remaining chunks, and later jobs use fewer threads. */
static void start_workers(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, worker_stack_bytes);
  for (long index = 1; index < job_thread_count && index <= worker_limit; index++) {
    if (workers[index].state == RUNNING) continue;
    join_worker(index);
    workers[index].state = RUNNING;
    if (pthread_create(&workers[index].thread, &attributes, run_worker, (void *)index))
      workers[index].state = NOT_STARTED, worker_limit = index - 1;
    else
      sdfg_unbind_worker(workers[index].thread);
  }
  pthread_attr_destroy(&attributes);
}

/* Stop and join all workers, which must not outlive their code when a library is unloaded. */
__attribute__((destructor)) static void stop_workers(void) {
  if (!atomic_compare_exchange_strong(&pool_owner, &(void *){0}, &is_shutting_down)) return;
  atomic_store(&is_shutting_down, 1);
  atomic_fetch_add(&generation, 1);
  call_futex(&generation, FUTEX_WAKE, INT_MAX, 0);
  for (int index = 1; index < SDFG_MAX_THREADS; index++) join_worker(index);
}

/* Wait until all chunks of the job that began at `start_time` are complete.

   A preempted worker delays its chunk for a whole time slice. If that stall outweighs the speed-up, loops run
   serially until `serial_until`. */
static void wait_for_chunks(long start_time) {
  if (!atomic_load(&job.pending_chunks)) return;
  long idle_since = sdfg_get_nanoseconds();
  for (int spin = 1; atomic_load(&job.pending_chunks); spin++, pause_cpu())
    if (spin % 64 == 0 && sdfg_get_nanoseconds() > idle_since + CALLER_SPIN_TIME) break;
  if (!atomic_load(&job.pending_chunks)) return;
  atomic_store(&job.is_caller_blocked, 1);
  for (int remaining_count; (remaining_count = atomic_load(&job.pending_chunks));)
    call_futex(&job.pending_chunks, FUTEX_WAIT, remaining_count, 0);
  atomic_store(&job.is_caller_blocked, 0);
  static long last_stall_time, backoff;
  long now = sdfg_get_nanoseconds(), idle_time = now - idle_since;
  if (idle_time < MIN_STALL_TIME || idle_time < idle_since - start_time) return;
  /* One stall may be noise. The backoff grows exponentially while stalls recur. */
  backoff = now - last_stall_time > backoff + 20 * idle_time ? 0 : 2 * backoff + 4 * idle_time;
  if (backoff > MAX_BACKOFF_TIME) backoff = MAX_BACKOFF_TIME;
  last_stall_time = now, serial_until = now + backoff;
}

/* Distribute the job's chunks over `thread_count` queues, and wake or start the workers. */
static void publish_job(long thread_count) {
  job.pending_chunks = job.chunk_count, job.exceptions = 0, job.last_error = 0;
  fegetenv(&job.environment);
  for (unsigned long index = 0; index < (unsigned long)thread_count; index++)
    atomic_store_explicit(&workers[index].queue,
                          index * job.chunk_count / thread_count << NEXT_SHIFT |
                              (index + 1) * job.chunk_count / thread_count << END_SHIFT | thread_count,
                          memory_order_release);
  atomic_store_explicit(&job_thread_count, thread_count, memory_order_relaxed);
  atomic_fetch_add(&generation, 1);
  if (atomic_load(&blocked_worker_count)) call_futex(&generation, FUTEX_WAKE, INT_MAX, 0);
  long index = 1;
  while (index < thread_count && workers[index].state == RUNNING) index++;
  if (index < thread_count) call_with_signals_blocked(start_workers);
  static __thread _Bool has_exit_handler;
  if (!has_exit_handler && (has_exit_handler = workers[1].state == RUNNING))
    call_with_signals_blocked(register_exit_handler);
}

/* Run a prefix of the iterations from `start` to `stop` serially, and return the first remaining one.

   Starting or waking workers costs more than a small loop saves, so the caller runs such loops itself until
   their accumulated time reaches a threshold. */
static long run_serial_prefix(sdfg_task *task, const void *context, long start, long stop, long now) {
  static long serial_time, last_call_time;
  _Bool needs_start = workers[1].state != RUNNING;
  if (!needs_start && !atomic_load_explicit(&blocked_worker_count, memory_order_relaxed)) return start;
  if (!needs_start && now - last_call_time > WORKER_SPIN_TIME) serial_time = 0;
  long batch_size = (stop - start + 3) / 4;
  for (; start < stop && serial_time < (needs_start ? START_THRESHOLD : WAKE_THRESHOLD); now = last_call_time) {
    long end = stop - start > batch_size ? start + batch_size : stop;
    task(context, start, end, 0);
    start = end, last_call_time = sdfg_get_nanoseconds(), serial_time += last_call_time - now;
  }
  if (start < stop) serial_time = 0;
  return start;
}

/* Account for a loop of `cycles` at time `now`, and return whether small loops should use threads.

   That depends on the latency between cores, which cannot be queried. So the other mode is tried
   periodically, and the one with the higher throughput is kept. All small loops switch together, or their
   data would keep moving between caches. */
static _Bool should_thread_small_loops(double cycles, long now) {
  static double round_cycles, baseline_rate;
  static long round_start_time, remaining_rounds = MIN_TRIAL_INTERVAL, trial_interval = MIN_TRIAL_INTERVAL;
  static _Bool is_serial, is_trial;
  if (now - round_start_time > ROUND_TIME) {
    double rate = round_cycles / (now - round_start_time) * (is_serial ? 0.9 : 1);
    if (is_trial) {
      is_trial = 0, is_serial ^= rate < baseline_rate;
      trial_interval = rate >= baseline_rate                 ? MIN_TRIAL_INTERVAL
                       : trial_interval < MAX_TRIAL_INTERVAL ? 2 * trial_interval
                                                             : trial_interval;
      remaining_rounds = trial_interval;
    } else if (!--remaining_rounds) {
      is_trial = 1, is_serial = !is_serial, baseline_rate = rate;
    }
    round_start_time = now, round_cycles = 0;
  }
  round_cycles += cycles;
  return !is_serial;
}

typedef struct {
  sdfg_protected_call call;
  sdfg_task *task;
  const void *context;
  long start, stop;
  double cycles;
  const sdfg_scratch *scratch;
} loop_request;

/* Run the iterations of `request` from `start` on the pool, and merge the workers' errno and exception flags. */
static void run_on_pool(const loop_request *request, long start) {
  long thread_count = sdfg_threads(), trip_count = request->stop - start, start_time = sdfg_get_nanoseconds();
  long max_useful_threads = request->cycles < 1e15 ? (long)request->cycles / (SDFG_THREAD_WORK / 2) : LONG_MAX;
  int saved_errno = errno;
  if (workers[1].state != RUNNING) call_with_signals_blocked(compute_worker_limits);
  if (thread_count > worker_limit) thread_count = worker_limit + 1;
  if (request->scratch && thread_count > request->scratch->thread_count) thread_count = request->scratch->thread_count;
  if (thread_count > trip_count) thread_count = trip_count;
  if (thread_count > max_useful_threads) thread_count = max_useful_threads;
  long chunks_per_thread = max_useful_threads / thread_count / 4;
  chunks_per_thread = chunks_per_thread < 1                       ? 1
                      : chunks_per_thread > MAX_CHUNKS_PER_THREAD ? MAX_CHUNKS_PER_THREAD
                                                                  : chunks_per_thread;
  job.task = request->task, job.context = request->context, job.scratch = request->scratch;
  job.caller = pthread_self(), job.start = start, job.trip_count = trip_count;
  job.chunk_count = thread_count * chunks_per_thread < trip_count ? thread_count * chunks_per_thread : trip_count;
  sdfg_record_thread_count(thread_count);
  if (request->cycles >= sdfg_fault_forwarding_work) intercept_faults();
  publish_job(thread_count);
  process_queues(0);
  wait_for_chunks(start_time);
  restore_program_actions();
  job.caller = 0;
  int new_exceptions = job.exceptions & ~fetestexcept(FE_ALL_EXCEPT);
  errno = job.last_error ? (int)job.last_error : saved_errno;
  if (new_exceptions) feraiseexcept(new_exceptions);
}

static void run_loop_request(sdfg_protected_call *call) {
  const loop_request *request = (loop_request *)call;
  long start = request->start, stop = request->stop;
  if (!atomic_compare_exchange_strong(&pool_owner, &(void *){0}, call))
    return request->task(request->context, start, stop, 0);
  const double cycles = request->cycles;
  long now = sdfg_get_nanoseconds();
  _Bool is_profitable =
      cycles >= SDFG_FORCED_CYCLES ||
      ((should_thread_small_loops(cycles, now) || cycles >= LARGE_LOOP_CYCLES) && now >= serial_until);
  if (is_profitable && cycles < LARGE_LOOP_CYCLES)
    start = run_serial_prefix(request->task, request->context, start, stop, now);
  if (is_profitable && stop - start > 1)
    run_on_pool(request, start);
  else if (start < stop)
    request->task(request->context, start, stop, 0);
  atomic_store(&pool_owner, 0);
}

static void abort_loop_request(sdfg_protected_call *call) {
  if (atomic_load(&pool_owner) == call) call_with_signals_blocked(abort_job);
}

void sdfg_split(sdfg_task *task, const void *context, long start, long stop, double cycles,
                const sdfg_scratch *scratch) {
  if (sdfg_threads() < 2 || stop - start < 2 || atomic_load(&pool_owner)) return task(context, start, stop, 0);
  sdfg_call_with_cleanup(
      &(loop_request){{run_loop_request, abort_loop_request}, task, context, start, stop, cycles, scratch}.call);
}
