namespace hls {
template <class T> struct burst_maxi {
  T *buffer, *next;
  burst_maxi(T *buffer) : buffer(buffer) {}
  void read_request(long first, unsigned) { next = buffer + first; }
  void write_request(long first, unsigned) { next = buffer + first; }
  void write_response() {}
  T read() { return *next++; }
  void write(const T &value, long long mask) {
    for (unsigned index = 0; index < sizeof(T); index++)
      if (mask >> index & 1) ((char *)next)[index] = ((const char *)&value)[index];
    next++;
  }
};
}
