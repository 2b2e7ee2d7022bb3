/* A simulation of the vendor's streams and ports. Unlike the vendor's, these streams are bounded, and the
   processes of a dataflow region are coroutines. It needs no C++ library; simulator.c has the scheduler. */
extern "C" {
void sdfg_spawn_process(const char *call, void (*process)(void *), void *closure);
void sdfg_join_processes(void);
void sdfg_wait_for_change(const long *count, long blocking_value, const char *stream);
long sdfg_limit_stream_depth(long declared_depth);
void sdfg_report_design_error(const char *message, const char *name);
long *sdfg_get_port_counter(int argument);
long sdfg_get_buffer_bytes(const void *buffer);
}

#define SDFG_PASTE(a, b) a##b
#define SDFG_EXPAND_AND_PASTE(name, index) SDFG_PASTE(name, index)
#define SDFG_SPAWN(closure, ...)       \
  auto closure = [&] { __VA_ARGS__; }; \
  sdfg_spawn_process(#__VA_ARGS__, [](void *opaque_closure) { (*(decltype(closure) *)opaque_closure)(); }, &closure)
#define SDFG_PROCESS(...) SDFG_SPAWN(SDFG_EXPAND_AND_PASTE(sdfg_process_, __COUNTER__), __VA_ARGS__)
#define SDFG_JOIN sdfg_join_processes()

namespace hls {

template <class T, int DEPTH = 0> class stream;

template <class T> class stream<T, 0> {
  T *elements;
  const char *name;
  long depth, first = 0, count = 0;

 public:
  stream(T *elements, long depth, const char *name)
      : elements(elements), name(name), depth(sdfg_limit_stream_depth(depth)) {}
  stream(const stream &) = delete;
  ~stream() {
    if (count) sdfg_report_design_error("unread data remains in the stream", name);
  }

  T read() {
    if (!count) sdfg_wait_for_change(&count, 0, name);
    const long index = first;
    first = first + 1 == depth ? 0 : first + 1, count--;
    return elements[index];
  }

  void write(const T &value) {
    if (count == depth) sdfg_wait_for_change(&count, depth, name);
    const long index = first + count++;
    elements[index < depth ? index : index - depth] = value;
  }
};

template <class T, int DEPTH> class stream : public stream<T, 0> {
  T storage[DEPTH];

 public:
  explicit stream(const char *name) : stream<T, 0>(storage, DEPTH, name) {}
};

template <class T> class burst_maxi {
  T *buffer, *next = 0;
  long *transferred_bytes, remaining_words = 0, pending_responses = 0;

  static void check_protocol(bool condition, const char *violation) {
    if (!condition) sdfg_report_design_error("a port violates the protocol:", violation);
  }

  void request_burst(unsigned long first, unsigned count) {
    const unsigned long size = sdfg_get_buffer_bytes(buffer) / sizeof(T);
    check_protocol(!remaining_words, "a burst is requested before the previous one is complete");
    check_protocol(count && first < size && count <= size - first, "a burst is empty or exceeds its buffer");
    next = buffer + first, remaining_words = count;
  }

 public:
  burst_maxi(T *buffer, long *transferred_bytes) : buffer(buffer), transferred_bytes(transferred_bytes) {}
  ~burst_maxi() {
    check_protocol(!remaining_words && !pending_responses, "a burst is incomplete or unacknowledged at exit");
  }
  void read_request(unsigned long first, unsigned count) { request_burst(first, count); }
  void write_request(unsigned long first, unsigned count) { request_burst(first, count), pending_responses++; }
  void write_response() {
    check_protocol(pending_responses-- > 0 && !remaining_words, "a write response does not follow a complete burst");
  }

  T read() {
    check_protocol(remaining_words-- > 0, "a word is transferred without a request");
    *transferred_bytes += sizeof(T);
    return *next++;
  }

  void write(const T &value, long long enabled_bytes) {
    check_protocol(remaining_words-- > 0, "a word is transferred without a request");
    *transferred_bytes += __builtin_popcountll(enabled_bytes);
    if (enabled_bytes == -1)
      *next = value;
    else
      for (unsigned index = 0; index < sizeof(T); index++)
        if (enabled_bytes >> index & 1) ((char *)next)[index] = ((const char *)&value)[index];
    next++;
  }
};

} // namespace hls

namespace sdfg {

template <class T> struct argument {
  static T get_value(const void *const *values, int index) { return *(const T *)values[index]; }
};
template <class T> struct argument<hls::burst_maxi<T>> {
  static hls::burst_maxi<T> get_value(const void *const *values, int index) {
    return {*(T *const *)values[index], sdfg_get_port_counter(index)};
  }
};

template <class... A> struct bound_call {
  bound_call(void (*kernel)(A...), A... arguments) { kernel(arguments...); }
};

/* Braces evaluate from left to right. */
template <class... A> void call_kernel(void (*kernel)(A...), const void *const *values) {
  int index = 0;
  bound_call<A...>{kernel, argument<A>::get_value(values, index++)...};
}

} // namespace sdfg
