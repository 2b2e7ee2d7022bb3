/* The definitions that GPU kernels need besides arithmetic.h, in the dialects of CUDA, HIP and OpenCL. */
#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
#define SDFG_KERNEL __kernel void
#define SDFG_HELPER static inline
#define SDFG_GLOBAL __global
#define SDFG_SHARED __local
#define SDFG_RESTRICT restrict
#define SDFG_BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define SDFG_AXIS_x 0
#define SDFG_AXIS_y 1
#define SDFG_AXIS_z 2
#define SDFG_GLOBAL_ID(axis) ((long)get_global_id(SDFG_AXIS_##axis))
#define SDFG_GLOBAL_SIZE(axis) ((long)get_global_size(SDFG_AXIS_##axis))
#define SDFG_LOCAL_ID(axis) ((int)get_local_id(SDFG_AXIS_##axis))
#define SDFG_GROUP_ID(axis) ((long)get_group_id(SDFG_AXIS_##axis))
#define SDFG_GROUP_COUNT(axis) ((long)get_num_groups(SDFG_AXIS_##axis))
#define sdfg_popcount(x) ((int)popcount(x))
#define nearbyint rint
#else
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
#define SDFG_KERNEL extern "C" __global__ void __launch_bounds__(256)
#define SDFG_HELPER static __device__ inline
#define SDFG_GLOBAL
#define SDFG_SHARED __shared__
#define SDFG_RESTRICT __restrict__
#define SDFG_BARRIER __syncthreads()
#define SDFG_GLOBAL_ID(axis) ((long)blockIdx.axis * blockDim.axis + threadIdx.axis)
#define SDFG_GLOBAL_SIZE(axis) ((long)gridDim.axis * blockDim.axis)
#define SDFG_LOCAL_ID(axis) ((int)threadIdx.axis)
#define SDFG_GROUP_ID(axis) ((long)blockIdx.axis)
#define SDFG_GROUP_COUNT(axis) ((long)gridDim.axis)
#define sdfg_popcount(x) (sizeof(x) == 8 ? __popcll(x) : __popc(x))
#undef _Bool
#define _Bool bool
#endif

#define SDFG_TOTAL_SIZE (SDFG_GLOBAL_SIZE(x) * SDFG_GLOBAL_SIZE(y) * SDFG_GLOBAL_SIZE(z))
#define SDFG_LINEAR_ID \
  ((SDFG_GLOBAL_ID(z) * SDFG_GLOBAL_SIZE(y) + SDFG_GLOBAL_ID(y)) * SDFG_GLOBAL_SIZE(x) + SDFG_GLOBAL_ID(x))
#define SDFG_UNROLLED _Pragma("unroll")
