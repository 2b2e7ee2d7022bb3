/* The arithmetic helpers that GPU and FPGA kernels call. */
#define SDFG_KEEP_SCALAR

#define SDFG_MIN_MAX_HELPERS(name, type)                                     \
  SDFG_HELPER type sdfg_min_##name(type a, type b) { return a < b ? a : b; } \
  SDFG_HELPER type sdfg_max_##name(type a, type b) { return a > b ? a : b; }
#define SDFG_INTEGER_HELPERS(name, type)                                                \
  SDFG_MIN_MAX_HELPERS(name, type)                                                      \
  SDFG_HELPER type sdfg_floordiv_##name(type a, type b) { return a / b - (a % b < 0); } \
  SDFG_HELPER type sdfg_rem_##name(type a, type b) { return a % b; }
SDFG_INTEGER_HELPERS(i32, int)
SDFG_INTEGER_HELPERS(u32, unsigned)
SDFG_INTEGER_HELPERS(i64, long)
SDFG_INTEGER_HELPERS(u64, unsigned long)

/* These select operands and order multiplications like their host versions in sdfg.h. */
#define SDFG_FLOAT_HELPERS(name, type)                                                     \
  SDFG_MIN_MAX_HELPERS(name, type)                                                         \
  SDFG_HELPER type sdfg_fmax_##name(type a, type b) { return b < a || b != b ? a : b; }    \
  SDFG_HELPER type sdfg_fmin_##name(type a, type b) { return a < b || b != b ? a : b; }    \
  SDFG_HELPER type sdfg_maximum_##name(type a, type b) { return a > b || a != a ? a : b; } \
  SDFG_HELPER type sdfg_minimum_##name(type a, type b) { return a < b || a != a ? a : b; } \
  SDFG_DEFINE_POWER(SDFG_HELPER, name, type)                                               \
  /* Multiply in gcc's order for a constant exponent of at most 16. */                     \
  SDFG_HELPER type sdfg_expanded_power_##name(type x, int exponent) {                      \
    const int n = exponent < 0 ? -exponent : exponent;                                     \
    const type x2 = x * x, x3 = x2 * x, x4 = x2 * x2, x5 = x3 * x2, x6 = x3 * x3;          \
    const type x7 = x4 * x3, x9 = x6 * x3, x10 = x5 * x5;                                  \
    const type y = n == 5    ? x5                                                          \
                   : n == 6  ? x6                                                          \
                   : n == 7  ? x7                                                          \
                   : n == 9  ? x9                                                          \
                   : n == 10 ? x10                                                         \
                   : n == 11 ? x6 * x5                                                     \
                   : n == 12 ? x6 * x6                                                     \
                   : n == 13 ? x10 * x3                                                    \
                   : n == 14 ? x7 * x7                                                     \
                   : n == 15 ? x9 * x6                                                     \
                             : sdfg_power_##name(x, n);                                    \
    return exponent < 0 ? 1 / y : y;                                                       \
  }
SDFG_FLOAT_HELPERS(f32, float)
SDFG_FLOAT_HELPERS(f64, double)
