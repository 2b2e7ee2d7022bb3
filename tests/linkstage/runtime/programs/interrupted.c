/* A signal handler exits a threaded loop that would run for many minutes. The arguments are the
   exit method and the signal source. Afterwards no thread may store, and later loops must work. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { ELEMENT_COUNT = 1 << 20, ROUND_COUNT = 3, PAGE_BYTES = 4096 };
static double *values;
static const char *exit_method;
static __thread sigjmp_buf context; /* Only valid if the handler runs on the main thread. */

void throw_exception(void), call_and_catch(void (*function)(void));
void __longjmp_chk(sigjmp_buf context, int value);

static void handle_signal(int signal_number, siginfo_t *info, void *unused) {
  if (!strcmp(exit_method, "siglongjmp")) siglongjmp(context, 1);
  if (!strcmp(exit_method, "longjmp")) longjmp(context, 1);
  if (!strcmp(exit_method, "_longjmp")) _longjmp(context, 1);
  if (!strcmp(exit_method, "__longjmp_chk")) __longjmp_chk(context, 1);
  if (!strcmp(exit_method, "throw")) throw_exception();
  if (!strcmp(exit_method, "exit")) exit(0);
  mprotect((void *)((unsigned long)info->si_addr & -PAGE_BYTES), PAGE_BYTES, PROT_READ | PROT_WRITE);
}

__attribute__((noinline)) void compute_values(double *result, int step_count) {
  for (int i = 0; i < ELEMENT_COUNT; i++) {
    double x = i;
    for (int step = 0; step < step_count; step++) x = 2 + 1 / (x + 1);
    result[i] = x;
  }
}

static volatile int long_step_count = 200000, short_step_count = 3;
static void compute_long_loop(void) { compute_values(values, long_step_count); }

static void count_late_stores(void) {
  mprotect(values, ELEMENT_COUNT * sizeof *values, PROT_READ | PROT_WRITE);
  memset(values, 0, ELEMENT_COUNT * sizeof *values);
  /* Whether a worker is still running, however rarely it stores. */
  struct timespec before, after;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &before);
  usleep(40000);
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &after);
  int store_count = (after.tv_sec - before.tv_sec) * 1000000000L + after.tv_nsec - before.tv_nsec > 10000000;
  for (volatile double *value = values; value < values + ELEMENT_COUNT; value++) store_count += *value != 0;
  printf("late stores: %d\n", store_count);
}

int main(int argument_count, char **arguments) {
  char signal_stack[1 << 16];
  const int is_fault = !strcmp(arguments[2], "fault");
  const int signal_number = is_fault ? SIGSEGV : SIGALRM;
  exit_method = arguments[1];
  values = mmap(0, ELEMENT_COUNT * sizeof *values, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!strcmp(arguments[2], "alternate-stack")) sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, 0);
  const struct sigaction action = {.sa_sigaction = handle_signal, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
  sigaction(signal_number, &action, 0);
  if (is_fault) long_step_count = short_step_count;
  for (volatile int round = 0; round < ROUND_COUNT; round++) {
    if (is_fault) mprotect(values + ELEMENT_COUNT / 2, 64 * PAGE_BYTES, PROT_NONE);
    compute_values(mmap(0, ELEMENT_COUNT * sizeof *values, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), short_step_count);
    if (!strcmp(exit_method, "exit")) atexit(count_late_stores);
    if (!sigsetjmp(context, 1)) {
      if (!is_fault) setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, 0);
      call_and_catch(compute_long_loop);
    }
    count_late_stores();
  }
  for (int i = 0; i < ELEMENT_COUNT; i++) values[i] = 1 / (i + 0.5);
  struct sigaction final_action;
  sigaction(signal_number, 0, &final_action);
  printf("%.17g, same handler: %d\n", values[ELEMENT_COUNT - 1], final_action.sa_sigaction == handle_signal);
}
