/* Dynamic loading of a vendor's library. It is opened on first use, so that a program starts on a machine
   without it. The link stage concatenates this file, a driver, memory.c, a kernel launcher and a region entry
   point.

   Each driver function returns 0 or the library's error code, and `failed_call` then names the call. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "sdfg.h"

static const char *failed_call = "";
static void *library;

/* Call the library function `name`. There is no prototype, so all arguments must have their exact types. */
#define CALL_AS(type, name, ...)                    \
  ({                                                \
    static type (*function)();                      \
    if (!function) function = dlsym(library, name); \
    failed_call = name;                             \
    function ? function(__VA_ARGS__) : (type) - 1L; \
  })
#define CALL(name, ...) CALL_AS(int, name, __VA_ARGS__)
#define TRY(call)            \
  do {                       \
    int error = (call);      \
    if (error) return error; \
  } while (0)

static int open_library(const char *const *names) {
  for (failed_call = *names; *names && !library; names++) library = dlopen(*names, RTLD_NOW);
  return library ? 0 : -1;
}

static void format_kernel_name(char name[32], int index) { sprintf(name, "sdfg_kernel_%d", index); }
