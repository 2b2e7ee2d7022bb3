/* An unbounded stream, as in AMD's C simulation, so that dataflow processes can run sequentially. */
#include <deque>
namespace hls {
template <class T, int DEPTH = 0> struct stream : stream<T, 0> { stream(const char *) {} };
template <class T> struct stream<T, 0> {
  std::deque<T> elements;
  T read() { T first = elements.at(0); return elements.pop_front(), first; }
  void write(const T &value) { elements.push_back(value); }
};
}
