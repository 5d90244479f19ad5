// A fuzzer's bytes, as a series of choices. Past the end, every choice is the first.
#pragma once

#include <initializer_list>

#include "core/bytes.h"

namespace patchfs::fuzz {

class Input {
 public:
  explicit Input(ByteView bytes) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }

  ByteView bytes(std::size_t limit) {
    const ByteView taken = rest_.substr(0, limit);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  ByteView rest() { return bytes(rest_.size()); }
  ByteView some_bytes() { return bytes(byte()); }

  std::uint8_t byte() { return empty() ? 0 : key_part<std::uint8_t>(bytes(1)); }
  std::size_t below(std::size_t limit) { return byte() % limit; }
  bool flag() { return below(2) == 1; }
  bool rarely() { return below(8) == 7; }

  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[below(values.size())];
  }

  // Mostly small, else at or just below an edge.
  std::uint64_t number() {
    if (!rarely()) return below(16);
    const auto edge =
        one_of<std::uint64_t>({INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX / 4 * 3, UINT64_MAX});
    return edge - below(4);
  }

 private:
  ByteView rest_;
};

}  // namespace patchfs::fuzz
