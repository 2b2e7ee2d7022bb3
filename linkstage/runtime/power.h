/* Integer powers for both the host and devices. This precedes sdfg.h and device/arithmetic.h. */

/* Define sdfg_power_`name`, which raises a `type` to an integer power by repeated squaring. It multiplies in the
   same order as libgcc and libgfortran. */
#define SDFG_DEFINE_POWER(specifiers, name, type)               \
  specifiers type sdfg_power_##name(type x, int exponent) {     \
    unsigned n = exponent < 0 ? -(unsigned)exponent : exponent; \
    type y = n % 2 ? x : 1;                                     \
    while (n >>= 1) {                                           \
      x = x * x;                                                \
      if (n % 2) y *= x;                                        \
    }                                                           \
    return exponent < 0 ? 1 / y : y;                            \
  }
