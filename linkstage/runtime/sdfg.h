/* The run time's interface to generated code. It includes no system header, so that the user's names cannot
   clash.

   Some names are part of a released format, and must stay. Stored SDFGs call sdfg_disjoint, sdfg_readable,
   sdfg_note_readable and the sdfg_heap functions. `sdfg tune` binds new code to the symbols of an already
   linked program, such as sdfg_split and sdfg_threads. */
#ifndef SDFG_H
#define SDFG_H
#ifdef SDFG_SHARED /* Python's kernels share one run time. */
#pragma GCC visibility push(default)
#else
#pragma GCC visibility push(hidden)
#endif

/* Regions (regions.c). The link stage emits one region table for each program or library. */

typedef struct sdfg_guard_failure {
  struct sdfg_guard_failure *next;
  const char *guard;
  long count;
} sdfg_guard_failure;

typedef struct sdfg_region {
  int (*code)(void *frame);
  char *flag;
  const char *name; /* `file:line`, as a JSON string. */
  const char *target; /* Null for the CPU. */
  int (*device_code)(void *frame);
  _Bool keeps_arrays; /* An enclosing data scope keeps its arrays on the device. */
  long run_count, fallback_count, thread_count, nanoseconds, bytes_to_device, bytes_to_host;
  void (*write_more_stats)(const struct sdfg_region *region, void *file);
  long flops, bytes; /* These two and `failures` are for `sdfg profile`. */
  sdfg_guard_failure *failures;
} sdfg_region;

extern sdfg_region sdfg_regions[];
extern int sdfg_region_count;
int sdfg_cpu_is_supported(void);
int sdfg_enter_region(sdfg_region *region, void *frame);
int sdfg_offload_region(sdfg_region *region, void *frame); /* device/memory.c */
void sdfg_record_thread_count(long thread_count);
long sdfg_get_nanoseconds(void);
void sdfg_record_event(const sdfg_region *region, const char *kind, long start_time, long bytes); /* results.c */

#ifdef SDFG_IS_CANDIDATE /* `sdfg tune` preloads this code, which reaches the program's data through functions. */
#define sdfg_is_profiling 0
#else
extern _Bool sdfg_is_profiling;
#endif
void sdfg_add_work(double flops, double bytes) __attribute__((cold));
int sdfg_count_guard_failure(const char *guard) __attribute__((cold)); /* `guard` is a JSON string. Returns 0. */
#define sdfg_count_work(flops, bytes) (sdfg_is_profiling ? sdfg_add_work(flops, bytes) : (void)0)
#define sdfg_fall_back(guard) (sdfg_is_profiling ? sdfg_count_guard_failure(guard) : 0)

/* Access to other files' variables. The compiler must not assume that two symbols have different addresses. */
#ifdef SDFG_IS_CANDIDATE
#define SDFG_ADDRESS(name, symbol) \
  ({                               \
    void *name(void);              \
    name();                        \
  })
#else
#define SDFG_ADDRESS(name, symbol)                                             \
  ({                                                                           \
    extern char name[] __asm__(symbol) __attribute__((visibility("default"))); \
    void *sdfg_address_ = name;                                                \
    __asm__("" : "+r"(sdfg_address_));                                         \
    sdfg_address_;                                                             \
  })
#endif
#define SDFG_LOAD_STATIC(accessor, number, type) \
  ({                                             \
    void accessor(int, sdfg_slot *, int);        \
    sdfg_slot sdfg_slot_;                        \
    accessor(number, &sdfg_slot_, 0);            \
    sdfg_slot_.as_##type;                        \
  })
#define SDFG_STORE_STATIC(accessor, number, type, value)   \
  ({                                                       \
    void accessor(int, sdfg_slot *, int);                  \
    accessor(number, &(sdfg_slot){.as_##type = value}, 1); \
  })

/* Non-local exits (cleanup.c). `cleanup` runs if longjmp or an exception leaves `body`. */

typedef struct sdfg_protected_call {
  void (*body)(struct sdfg_protected_call *call), (*cleanup)(struct sdfg_protected_call *call);
} sdfg_protected_call;
void sdfg_call_with_cleanup(sdfg_protected_call *call);

/* Resource limits (resources.c), or LONG_MAX if unlimited. Memory sizes are this MPI rank's fraction. */

long sdfg_get_address_space_limit(void), sdfg_get_task_limit(void);
long sdfg_get_total_memory(void), sdfg_get_free_memory(void), sdfg_get_resident_memory(void);
#define SDFG_ADDRESS_SPACE_DIVISOR 128 /* Worker stacks and the scratch cache each get this fraction. */
#define SDFG_WORKER_MEMORY_BYTES (256L << 20) /* The minimum budget for the workers' private arrays. */

/* Threads (pool.c, thread_count.c). `cycles` is a loop's estimated cost; the link stage defines the threading
   threshold SDFG_THREAD_WORK. */

/* All scratch memory of one run of a region. The calling thread's part follows this header. */
typedef struct __attribute__((aligned(64))) sdfg_scratch {
  struct sdfg_scratch *outer;
  char *worker_memory; /* `worker_bytes` for each of `thread_count` - 1 workers. */
  long worker_bytes, thread_count;
} sdfg_scratch;

/* `worker_scratch` is null on the thread that has called sdfg_split. */
typedef void sdfg_task(const void *context, long start, long stop, char *worker_scratch);
#define SDFG_FORCED_CYCLES 1e30
#define SDFG_MAX_THREADS 256
long sdfg_threads(void);
long sdfg_count_local_ranks(void);
void sdfg_unbind_worker(unsigned long thread);
void sdfg_split(sdfg_task *task, const void *context, long start, long stop, double cycles,
                const sdfg_scratch *scratch);
/* The estimated cycles from which sdfg_split makes the system calls that forward workers' faults to the
   caller. */
extern double sdfg_fault_forwarding_work;

static inline void sdfg_run_parallel_loop(sdfg_task *task, const void *context, long start, long stop, double cycles,
                                          const void *scratch) {
  if (cycles >= SDFG_THREAD_WORK)
    sdfg_split(task, context, start, stop, cycles, scratch);
  else
    task(context, start, stop, 0);
}

/* Guards (overlap.c). */

#define SDFG_PAGE_BYTES 4096 /* The smallest page size of any supported system. */
_Bool sdfg_check_views(const long *table);
#define sdfg_disjoint(...) sdfg_check_views((const long[]){__VA_ARGS__})

/* A function that probes addresses has a direct-mapped cache of readable pages. An entry is the page number
   plus 1. */
#define SDFG_PAGE_CACHE_SIZE 8
_Bool sdfg_probe(unsigned long page);

static inline _Bool sdfg_is_page_readable(unsigned long address, unsigned long *page_cache) {
  unsigned long page = address / SDFG_PAGE_BYTES, *entry = &page_cache[page % SDFG_PAGE_CACHE_SIZE];
  return *entry == page + 1 || (sdfg_probe(page) && (*entry = page + 1));
}

#define sdfg_readable(start, bytes)                                      \
  (sdfg_is_page_readable((unsigned long)(start), sdfg_readable_pages) && \
   sdfg_is_page_readable((unsigned long)(start) + (bytes) - 1, sdfg_readable_pages))
#define sdfg_note_readable(start, bytes)                                                  \
  (sdfg_readable_pages[(unsigned long)(start) / SDFG_PAGE_BYTES % SDFG_PAGE_CACHE_SIZE] = \
       (unsigned long)(start) / SDFG_PAGE_BYTES + 1)
#define sdfg_store_if_changed(address, old_value, new_value)           \
  if (__builtin_memcmp(&(old_value), &(new_value), sizeof(new_value))) \
    __builtin_memcpy(address, &(new_value), sizeof(new_value))

/* Scratch memory (scratch.c). The link stage defines SDFG_STACK_BYTES. */

void *sdfg_try_allocate(long bytes) __attribute__((malloc, assume_aligned(64)));
void *sdfg_allocate(long bytes) __attribute__((malloc, returns_nonnull, assume_aligned(64)));
void sdfg_free(void *memory);
static inline void sdfg_free_nullable(void **memory) {
  if (*memory) sdfg_free(*memory);
}

/* A region reserves its scratch memory before its first store, and falls back if the result is null. */
extern __thread sdfg_scratch *sdfg_active_scratch;
void *sdfg_reserve_scratch(long caller_bytes, long worker_bytes);
void sdfg_release_scratch(void *scratch);
#define sdfg_get_caller_scratch(scratch) ((char *)(scratch) + sizeof(sdfg_scratch))
#define sdfg_get_thread_scratch(scratch, caller_memory) (sdfg_worker_scratch ?: (caller_memory))

/* Return `memory` as a new object that aliases no other. The barrier in sdfg_begin_array orders its accesses
   after those to earlier objects at that address. */
void *sdfg_as_new_object(void *memory) __attribute__((malloc, returns_nonnull, assume_aligned(64)));
#define sdfg_begin_array(memory)                          \
  ({                                                      \
    void *sdfg_array_ = sdfg_as_new_object(memory);       \
    __asm__ volatile("" : : "r"(sdfg_array_) : "memory"); \
    sdfg_array_;                                          \
  })

/* Declare an array that was not reserved. It is on the stack, or from `allocate` if `bytes` exceeds
   SDFG_STACK_BYTES. */
#define SDFG_SCRATCH(type, name, bytes, allocate)                     \
  const long name##_bytes_ = (bytes);                                 \
  char name##_stack_[SDFG_STACK_BYTES] __attribute__((aligned(64)));  \
  void *name##_heap_ __attribute__((cleanup(sdfg_free_nullable))) =   \
      name##_bytes_ > SDFG_STACK_BYTES ? allocate(name##_bytes_) : 0; \
  type *name = name##_bytes_ > SDFG_STACK_BYTES ? name##_heap_ : (void *)name##_stack_

/* A Python kernel allocates such an array at its first use. On failure, it stores the size in
   sdfg_failed_allocation_bytes and returns. */
extern __thread long sdfg_failed_allocation_bytes;
#define sdfg_defer_allocation(bytes) (void *)0
#define sdfg_acquire_array(name)                                                                       \
  if (name##_bytes_ > SDFG_STACK_BYTES && !(name = name##_heap_ = sdfg_try_allocate(name##_bytes_))) { \
    sdfg_failed_allocation_bytes = name##_bytes_;                                                      \
    return;                                                                                            \
  }
#define sdfg_discard_array(name) (sdfg_free_nullable(&name##_heap_), name##_heap_ = 0)

/* Arithmetic. */

void sdfg_domain_error(void);
#define sdfg_prevent_folding(constant)                   \
  ({                                                     \
    __typeof__((constant) + 0) sdfg_value_ = (constant); \
    __asm__("" : "+m"(sdfg_value_));                     \
    sdfg_value_;                                         \
  })

#define SDFG_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define SDFG_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define SDFG_UNROLLED_LATE(count)
#else
#define SDFG_INDEPENDENT _Pragma("GCC ivdep")
/* With `count` below the trip count, gcc unrolls the loop completely only after vectorizing it. */
#define SDFG_UNROLLED_LATE(count) SDFG_PRAGMA(GCC unroll count)
#endif
#define SDFG_UNROLLED _Pragma("GCC unroll 16")
#define SDFG_KEEP_SCALAR __asm__ volatile("") /* Prevents the vectorization of the enclosing loop. */

/* Even under -ffp-contract=off, gcc's vectorizer fuses the products of a complex multiplication. */
#if __GNUC__ >= 12 && !defined __clang__
#define sdfg_prevent_fma(product) __builtin_assoc_barrier(product)
#else
#define sdfg_prevent_fma(product) (product)
#endif

#define SDFG_INTEGER_HELPERS(name, type)                                                   \
  static inline type sdfg_min_##name(type a, type b) { return a < b ? a : b; }             \
  static inline type sdfg_max_##name(type a, type b) { return a > b ? a : b; }             \
  static inline type sdfg_floordiv_##name(type a, type b) { return a / b - (a % b < 0); }  \
  /* A periodic subscript is rarely off by more than one period, so avoid the division. */ \
  static inline type sdfg_rem_##name(type a, type b) {                                     \
    return __builtin_expect(a >= 0 && a >> 1 < b, 1) ? a - (a < b ? 0 : b) : a % b;        \
  }
SDFG_INTEGER_HELPERS(i32, int)
SDFG_INTEGER_HELPERS(u32, unsigned)
SDFG_INTEGER_HELPERS(i64, long)
SDFG_INTEGER_HELPERS(u64, unsigned long)
SDFG_INTEGER_HELPERS(i128, __int128)
SDFG_INTEGER_HELPERS(u128, unsigned __int128)

#define SDFG_POWER_CASE(n, suffix)       \
  case n:                                \
    return __builtin_powi##suffix(x, n); \
  case -(n):                             \
    return __builtin_powi##suffix(x, -(n));
#define SDFG_POWER_CASES(n, suffix) \
  SDFG_POWER_CASE(n, suffix)        \
  SDFG_POWER_CASE(n + 1, suffix)    \
  SDFG_POWER_CASE(n + 2, suffix)    \
  SDFG_POWER_CASE(n + 3, suffix)

/* Floating-point operations that vectorize, unlike libm's. sdfg_sqrt records a domain error in a flag as wide
   as its operand, and the enclosing function sets errno before it returns. */
#define SDFG_FLOAT_HELPERS(name, type, complex_name, suffix, flag)                                               \
  static inline type sdfg_fmax_##name(type a, type b) { return (SDFG_LESS(b, a) | (b != b)) ? a : b; }           \
  static inline type sdfg_fmin_##name(type a, type b) { return (SDFG_LESS(a, b) | (b != b)) ? a : b; }           \
  static inline type sdfg_max_##name(type a, type b) { return a > b ? a : b; }                                   \
  static inline type sdfg_min_##name(type a, type b) { return a < b ? a : b; }                                   \
  static inline type sdfg_maximum_##name(type a, type b) { return ((a > b) | (a != a)) ? a : b; }                \
  static inline type sdfg_minimum_##name(type a, type b) { return ((a < b) | (a != a)) ? a : b; }                \
  SDFG_DEFINE_POWER(static inline, name, type)                                                                   \
  /* Multiply in gcc's order for a constant exponent. Below 5, this equals sdfg_power. */                        \
  static inline type sdfg_expanded_power_##name(type x, int exponent) {                                          \
    switch (exponent) {                                                                                          \
      SDFG_POWER_CASES(5, suffix)                                                                                \
      SDFG_POWER_CASES(9, suffix)                                                                                \
      SDFG_POWER_CASES(13, suffix)                                                                               \
      SDFG_POWER_CASES(17, suffix)                                                                               \
      SDFG_POWER_CASES(21, suffix)                                                                               \
    }                                                                                                            \
    return __builtin_powi##suffix(x, exponent);                                                                  \
  }                                                                                                              \
  /* Divide by Smith's method, with the operations that gcc emits for Fortran. */                                \
  static inline type _Complex sdfg_limited_div_##complex_name(type _Complex a, type _Complex b) {                \
    type ar = __real__ a, ai = __imag__ a, br = __real__ b, bi = __imag__ b;                                     \
    if (__builtin_fabs##suffix(br) < __builtin_fabs##suffix(bi)) {                                               \
      type ratio = br / bi, denominator = sdfg_prevent_fma(br * ratio) + bi;                                     \
      return __builtin_complex((sdfg_prevent_fma(ar * ratio) + ai) / denominator,                                \
                               (sdfg_prevent_fma(ai * ratio) - ar) / denominator);                               \
    }                                                                                                            \
    type ratio = bi / br, denominator = sdfg_prevent_fma(bi * ratio) + br;                                       \
    return __builtin_complex((sdfg_prevent_fma(ai * ratio) + ar) / denominator,                                  \
                             (ai - sdfg_prevent_fma(ar * ratio)) / denominator);                                 \
  }                                                                                                              \
  static inline type sdfg_sqrt_##name(type x, flag *domain_error_flag) {                                         \
    *domain_error_flag |= SDFG_LESS(x, 0);                                                                       \
    return __builtin_sqrt##suffix(x);                                                                            \
  }                                                                                                              \
  /* Multiply without recovering infinities from NaNs, as under -fcx-limited-range. */                           \
  static inline type _Complex sdfg_limited_mul_##complex_name(type _Complex a, type _Complex b) {                \
    type re = sdfg_prevent_fma(__real__ a * __real__ b) - sdfg_prevent_fma(__imag__ a * __imag__ b);             \
    type im = sdfg_prevent_fma(__real__ a * __imag__ b) + sdfg_prevent_fma(__imag__ a * __real__ b);             \
    return __builtin_complex(re, im);                                                                            \
  }                                                                                                              \
  static __attribute__((noinline, cold, const, unused)) type _Complex sdfg_annex_g_mul_##complex_name(           \
      type _Complex a, type _Complex b) {                                                                        \
    return a * b;                                                                                                \
  }                                                                                                              \
  static inline type _Complex sdfg_mul_##complex_name(type _Complex a, type _Complex b) {                        \
    type _Complex product = sdfg_limited_mul_##complex_name(a, b);                                               \
    if (__builtin_isunordered(__real__ product, __imag__ product)) return sdfg_annex_g_mul_##complex_name(a, b); \
    return product;                                                                                              \
  }

#ifdef SDFG_MAY_SPECULATE
#define SDFG_LESS(a, b) ((a) < (b))
#else
#define SDFG_LESS(a, b) __builtin_isless(a, b) /* Raises no exception flag for a NaN. */
#endif
SDFG_FLOAT_HELPERS(f32, float, c64, f, int)
SDFG_FLOAT_HELPERS(f64, double, c128, , long)

#pragma GCC visibility pop
#endif
