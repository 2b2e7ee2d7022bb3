/* Compiled after a kernel: defines ENTRY, through which opencl.c calls KERNEL. */
template <class T> struct argument_type { using type = T; };
template <class T> struct argument_type<hls::burst_maxi<T>> { using type = T *; };
template <class... A> struct ordered_call {
  ordered_call(void (*kernel)(A...), A... arguments) { kernel(arguments...); }
};
template <class... A> static int call_kernel(void (*kernel)(A...), long *values, long *sizes, int count) {
  int index = 0, checked_count = 0;
  if (count != sizeof...(A) || (... || (sizes[checked_count++] != sizeof(typename argument_type<A>::type)))) return -52;
  ordered_call<A...>{kernel, A(*(typename argument_type<A>::type *)&values[index++])...};
  return 0;
}
extern "C" int ENTRY(long *values, long *sizes, int count) { return call_kernel(KERNEL, values, sizes, count); }
