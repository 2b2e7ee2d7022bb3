/* The run time's interface to the host code of an offloaded region. */
#ifndef SDFG_DEVICE_H
#define SDFG_DEVICE_H
#ifdef SDFG_SHARED
#pragma GCC visibility push(default)
#else
#pragma GCC visibility push(hidden)
#endif

/* A device address. OpenCL has no arithmetic on buffer handles, so the offset is separate. */
typedef struct {
  void *buffer;
  long offset;
} sdfg_array;

typedef struct {
  void *handle;
  long max_threads; /* Per block, limited by register use and by the device. */
} sdfg_device_kernel;

/* The kernels of one region, which are named sdfg_kernel_0, sdfg_kernel_1 and so on. */
typedef struct {
  const char *image;
  int count;
  sdfg_device_kernel *kernels;
  enum { SDFG_UNLOADED, SDFG_LOADED, SDFG_UNLOADABLE } state;
  _Bool is_untiled; /* It was built with SDFG_UNTILED, as the device cannot run its tiles. */
} sdfg_module;

typedef struct {
  const void *value;
  long size;
} sdfg_argument;

#define SDFG_BLOCK_THREADS 256
#define SDFG_TILE_SIDE 16
#define SDFG_RESULT_BYTES 4096

/* memory.c */
_Bool sdfg_map_view_table(sdfg_module *module, sdfg_array *arrays, double host_cycles, double device_cycles,
                          const long *table);
#define sdfg_device_map_views(host_cycles, device_cycles, ...) \
  sdfg_map_view_table(&sdfg_kernels, sdfg_arrays, host_cycles, device_cycles, (const long[]){__VA_ARGS__})
sdfg_array sdfg_device_allocate(long bytes);
void sdfg_device_free(sdfg_array *array);
void sdfg_device_sync_to_host(const void *address, long bytes, long is_store);
#define sdfg_device_sync_for_read(address, bytes) sdfg_device_sync_to_host(address, bytes, 0)
void sdfg_sync_view_table(const long *table);
#define sdfg_device_sync_views(...) sdfg_sync_view_table((const long[]){__VA_ARGS__})
void sdfg_device_sync_all(void);
void sdfg_device_release(void);
void sdfg_device_keep_on_host(const void *address, long bytes);
void sdfg_device_open_scope(long scope);
void sdfg_device_close_scope(long scope);

/* Wait for the region's kernels (offload.c). The region stores to host memory only after this call. */
void sdfg_device_commit(void);

/* Launch `kernel` over `extents`. The run time fills in the last two `arguments`: the result buffer, and the
   private arrays, with `private_bytes` for each thread. If `tile` is not 0, a block of 16 by 16 threads
   covers `tile` iterations of each of the first two extents. */
void sdfg_device_launch_grid(sdfg_module *module, int kernel, const long *extents, long tile, long private_bytes,
                             int count, sdfg_argument *arguments);
void sdfg_device_download_results(void *slots, long bytes);

/* On an FPGA, a module's image is an array of these. `entry` and `labels` are for the simulator. */
typedef struct {
  const char *name;
  void (*entry)(const void *const *arguments);
  const char *const *labels; /* For each argument that is a counted port, the prefix of its JSON object. */
} sdfg_hls_kernel;

/* Run `kernel` on an FPGA. The run time fills in the last of `arguments` with the result buffer, or omits it
   if its size is 0. */
void sdfg_device_run_kernel(sdfg_module *module, int kernel, int count, sdfg_argument *arguments);

#pragma GCC visibility pop
#endif
