// The simulator's only source of chance.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

#include "core/bytes.h"
#include "core/clock.h"

namespace patchfs::sim {

// SplitMix64. The standard distributions differ between libraries, so a seed would not travel.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next();
  std::uint64_t below(std::uint64_t bound) { return next() % bound; }
  std::uint64_t between(std::uint64_t low, std::uint64_t high) {
    return low + below(high - low + 1);
  }
  bool one_in(std::uint64_t odds) { return below(odds) == 0; }
  Duration up_to(Duration longest) { return Duration(between(0, longest.count())); }
  void fill(void* bytes, std::size_t length);

  template <class Range>
  const auto& pick(const Range& choices) {
    return *std::next(std::begin(choices), below(std::size(choices)));
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return pick(choices);
  }

 private:
  std::uint64_t state_;
};

// From now on, every key and nonce that this process draws follows from `seed`. Nothing that it
// seals is secret any more.
void seed_crypto(std::uint64_t seed);

}  // namespace patchfs::sim
