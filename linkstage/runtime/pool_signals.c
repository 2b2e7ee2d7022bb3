/* Support for signal handlers that do not return during a parallel loop. This follows pool.c in one file.

   Workers block all signals except the three that their own faults raise. */

static const int fault_signals[] = {SIGBUS, SIGSEGV, SIGFPE};
enum { FAULT_SIGNAL_COUNT = 3, STOP_SIGNAL_INDEX = 0 }; /* The first also stops workers. */

static struct sigaction program_actions[FAULT_SIGNAL_COUNT];
static _Atomic int intercepted_signals; /* A bit for each index of fault_signals. */
static _Atomic int is_aborting;
static siginfo_t *_Atomic forwarded_fault; /* On the stack of the blocked worker. */
static _Atomic int forwarded_signal;
static _Atomic unsigned long sent_signals; /* Sent by workers during this job, as a kernel signal set. */
static stack_t disabled_stack;

/* The link stage defines this if a handler may jump. See sdfg.h. */
__attribute__((weak)) double sdfg_fault_forwarding_work = __builtin_inf();

static void mask_fault_signals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (int index = 0; index < FAULT_SIGNAL_COUNT; index++) sigaddset(&signals, fault_signals[index]);
  pthread_sigmask(how, &signals, 0);
}

static _Bool has_handler(const struct sigaction *action) {
  return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void call_program_handler(int signal_number, siginfo_t *info, void *context) {
  int index = 0;
  while (fault_signals[index] != signal_number) index++;
  const struct sigaction action = program_actions[index];
  if (!has_handler(&action)) return; /* The fault recurs until the default action is restored. */
  if (action.sa_flags & SA_RESETHAND) program_actions[index].sa_handler = SIG_DFL;
  action.sa_sigaction(signal_number, info, context);
  if (!has_handler(&program_actions[index])) sigaction(signal_number, &program_actions[index], 0);
}

static void exit_worker_if_aborting(long index) {
  if (atomic_load(&is_aborting)) longjmp(workers[index].exit_context, 1);
}

/* Run the program's handler for `info` on the job's calling thread, whose stack holds any longjmp target. If
   the handler returns, the worker retries the instruction. */
static void forward_fault(long index, siginfo_t *info) {
  const int saved_errno = errno;
  const struct timespec interval = {.tv_nsec = 20000};
  exit_worker_if_aborting(index);
  for (siginfo_t *expected = 0; !atomic_compare_exchange_strong(&forwarded_fault, &expected, info); expected = 0)
    nanosleep(&interval, 0), exit_worker_if_aborting(index);
  atomic_fetch_or(&sent_signals, 1UL << (info->si_signo - 1));
  atomic_store(&forwarded_signal, info->si_signo);
  pthread_kill(job.caller, info->si_signo);
  while (atomic_load(&forwarded_fault) == info) nanosleep(&interval, 0), exit_worker_if_aborting(index);
  errno = saved_errno;
}

static void handle_fault(int signal_number, siginfo_t *info, void *context) {
  for (long index = 1; index < SDFG_MAX_THREADS; index++)
    if (workers[index].state == RUNNING && pthread_equal(workers[index].thread, pthread_self()))
      return forward_fault(index, info);
  if (!pthread_equal(job.caller, pthread_self())) return call_program_handler(signal_number, info, context);
  /* A worker's signal may have been merged with the caller's own, so any signal serves the request. */
  if (atomic_compare_exchange_strong(&forwarded_signal, &(int){signal_number}, 0)) {
    siginfo_t worker_info = *forwarded_fault;
    call_program_handler(signal_number, &worker_info, context);
    atomic_store(&forwarded_fault, 0);
  }
  if (info->si_code != SI_TKILL || !sent_signals) call_program_handler(signal_number, info, context);
}

/* Install handle_fault for fault_signals[index], if the program has a handler or `is_required` is set. */
static void intercept_signal(int index, _Bool is_required) {
  struct sigaction action;
  sigaction(fault_signals[index], 0, &action);
  if (action.sa_sigaction == handle_fault || !(is_required || has_handler(&action))) return;
  program_actions[index] = action;
  atomic_fetch_or(&intercepted_signals, 1 << index);
  action.sa_sigaction = handle_fault, action.sa_flags = (action.sa_flags | SA_SIGINFO) & ~SA_RESETHAND;
  sigaction(fault_signals[index], &action, 0);
}

static void intercept_faults(void) {
  for (int index = 0; index < FAULT_SIGNAL_COUNT; index++) intercept_signal(index, 0);
  /* longjmp skips the cleanup buffers if the handler's frame lies above them on the same stack. */
  stack_t stack;
  if (sigaltstack(0, &stack) || stack.ss_flags & (SS_DISABLE | SS_ONSTACK)) return;
  if ((unsigned long)stack.ss_sp < (unsigned long)&stack) return;
  disabled_stack = stack;
  sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, 0);
}

/* Restore the program's signal actions and alternate stack, except for actions that it has since replaced. */
static void restore_program_actions(void) {
  if (disabled_stack.ss_size) sigaltstack(&disabled_stack, 0), disabled_stack.ss_size = 0;
  for (int index = 0; intercepted_signals && index < FAULT_SIGNAL_COUNT; index++) {
    struct sigaction action;
    if (!(intercepted_signals >> index & 1)) continue;
    sigaction(fault_signals[index], 0, &action);
    if (action.sa_sigaction == handle_fault) sigaction(fault_signals[index], &program_actions[index], 0);
    atomic_fetch_and(&intercepted_signals, ~(1 << index));
  }
  if (sent_signals) sent_signals = 0;
}

/* Terminate all workers asynchronously, and reset the pool. The calling thread owns the pool, and may have
   been interrupted at any instruction of sdfg_split. Signals must be blocked. */
static void abort_job(void) {
  const int saved_errno = errno;
  atomic_store(&is_aborting, 1);
  intercept_signal(STOP_SIGNAL_INDEX, 1);
  for (long index = 1; index < SDFG_MAX_THREADS; index++)
    if (workers[index].state == RUNNING) pthread_kill(workers[index].thread, fault_signals[STOP_SIGNAL_INDEX]);
  for (long index = 1; index < SDFG_MAX_THREADS; index++) join_worker(index);
  /* Discard the workers' signals that are still pending. */
  while (sent_signals &&
         syscall(SYS_rt_sigtimedwait, &sent_signals, 0, &(struct timespec){0}, sizeof sent_signals) > 0) {}
  reset_pool();
  errno = saved_errno;
}

static void reset_signal_state(void) {
  restore_program_actions();
  forwarded_fault = 0, forwarded_signal = is_aborting = 0;
}

int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *library_address);

static void abort_job_at_exit(void *unused) {
  if (atomic_load(&pool_owner) && pthread_equal(job.caller, pthread_self())) call_with_signals_blocked(abort_job);
}

/* Set `is_permanent` if `module` contains the run time. Iteration stops there or at the dynamic loader, which
   precedes all modules that dlopen has loaded. */
static int find_runtime_module(struct dl_phdr_info *module, size_t size, void *is_permanent) {
  for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
    if (segment->p_type == PT_LOAD && (unsigned long)&job - module->dlpi_addr - segment->p_vaddr < segment->p_memsz)
      return *(_Bool *)is_permanent = 1;
  return module->dlpi_addr && module->dlpi_addr == getauxval(AT_BASE);
}

/* Arrange for workers to stop before the program's exit handlers run, in case a signal handler calls exit. A
   thread-local destructor precedes all of those, but would keep a library from being unloaded. */
static void register_exit_handler(void) {
  static _Bool is_library_registered;
  _Bool is_permanent = 0;
  dl_iterate_phdr(find_runtime_module, &is_permanent);
  if (is_permanent)
    __cxa_thread_atexit_impl(abort_job_at_exit, 0, &job);
  else if (!is_library_registered)
    is_library_registered = !atexit((void (*)(void))abort_job_at_exit);
}

/* Call `function` with all signals blocked, since a handler's longjmp would never release libc's locks. */
static void call_with_signals_blocked(void function(void)) {
  sigset_t all_signals, previous_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
  function();
  pthread_sigmask(SIG_SETMASK, &previous_mask, 0);
}
