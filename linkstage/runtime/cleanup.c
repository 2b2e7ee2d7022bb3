/* Cleanup for calls that a signal handler leaves by longjmp or an exception. */
#define _GNU_SOURCE
#include <pthread.h>
#include <unwind.h>

#include "sdfg.h"

/* glibc keeps a list of these buffers for each thread, without a system call. Every variant of
   longjmp, pthread_exit and cancellation run the routines of the buffers whose frames they leave. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *), void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

static void run_cleanup(void *call) { ((sdfg_protected_call *)call)->cleanup(call); }

/* Run the innermost cleanup. This is the personality routine of sdfg_call_with_cleanup, which the unwinder
   calls for an exception. Unlike the cleanup attribute, it covers every instruction and needs no libgcc_s. */
__attribute__((used)) static _Unwind_Reason_Code run_cleanup_on_unwind(int version, _Unwind_Action actions) {
  if (!(actions & _UA_CLEANUP_PHASE)) return _URC_CONTINUE_UNWIND;
  struct _pthread_cleanup_buffer probe;
  _pthread_cleanup_push(&probe, 0, 0);
  _pthread_cleanup_pop(&probe, 0);
  if (probe.__prev && probe.__prev->__routine == run_cleanup) _pthread_cleanup_pop(probe.__prev, 1);
  return _URC_CONTINUE_UNWIND;
}

__attribute__((noinline)) void sdfg_call_with_cleanup(sdfg_protected_call *call) {
#ifdef __GCC_HAVE_DWARF2_CFI_ASM
  __asm__(".cfi_personality 0x1b, run_cleanup_on_unwind"); /* A 32-bit, PC-relative address. */
#endif
  struct _pthread_cleanup_buffer buffer;
  _pthread_cleanup_push(&buffer, run_cleanup, call);
  call->body(call);
  _pthread_cleanup_pop(&buffer, 0);
}
