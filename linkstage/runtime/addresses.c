/* The address-of operator for Fortran hooks, since Fortran has no pure one. Stored objects refer to both
   symbols. */
#include "sdfg.h"

void sdfg_address(const void **slot, const void *variable) { *slot = variable; }

/* Store in `slot` the data address of a polymorphic argument, which is the first field of its `container`. */
void __sdfg__hooks_MOD_sdfg__object(const void **slot, const void *const *container) { *slot = *container; }
