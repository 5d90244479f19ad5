// Byte strings, and the fixed-width encoding that keys use: its bytes sort as its values do.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/result.h"

namespace patchfs {

using Bytes = std::string;
using ByteView = std::string_view;
template <std::size_t N>
using Fixed = std::array<std::uint8_t, N>;

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;

template <std::size_t N>
ByteView view(const Fixed<N>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), N};
}

// For C libraries that want unsigned bytes.
inline const std::uint8_t* raw(ByteView bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}
inline std::uint8_t* raw(Bytes& bytes) { return reinterpret_cast<std::uint8_t*>(bytes.data()); }

std::string hex(ByteView bytes);

// The first key after `key`, and the first key after all that start with `prefix`.
Bytes just_after(ByteView key);
Bytes end_of_prefix(ByteView prefix);

// `put` appends a value to a key; `take` removes one from the front of a key that is long enough.
// Other types join in by overloading both.
inline void put(Bytes& out, ByteView bytes) { out.append(bytes); }

template <std::unsigned_integral T>
void put_digits(char*& out, T value) {
#pragma GCC unroll 8
  for (std::size_t i = 1; i <= sizeof(T); ++i)
    out[i - 1] = static_cast<char>(value >> (8 * (sizeof(T) - i)));
  out += sizeof(T);
}

// Several at once cost little more than one.
template <std::unsigned_integral... T>
void put(Bytes& out, T... values) {
  std::array<char, (sizeof(T) + ...)> digits{};
  char* next = digits.data();
  (put_digits(next, values), ...);
  out.append(digits.data(), digits.size());
}

template <std::unsigned_integral T>
void take(ByteView& in, T& value) {
  PATCHFS_ASSERT(in.size() >= sizeof(T));
  std::uint64_t sum = 0;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < sizeof(T); ++i) sum = sum << 8 | static_cast<std::uint8_t>(in[i]);
  value = static_cast<T>(sum);
  in.remove_prefix(sizeof(T));
}

template <class T>
concept Enum = std::is_enum_v<T>;

template <Enum T>
void put(Bytes& out, T value) {
  put(out, static_cast<std::underlying_type_t<T>>(value));
}

template <Enum T>
void take(ByteView& in, T& value) {
  std::underlying_type_t<T> number{};
  take(in, number);
  value = static_cast<T>(number);
}

template <std::size_t N>
void put(Bytes& out, const Fixed<N>& bytes) {
  out.append(view(bytes));
}

template <std::size_t N>
void take(ByteView& in, Fixed<N>& bytes) {
  PATCHFS_ASSERT(in.size() >= N);
  std::copy_n(raw(in), N, bytes.begin());
  in.remove_prefix(N);
}

// No less than `put` appends.
template <class T>
std::size_t room_for(const T& part) {
  if constexpr (std::is_convertible_v<T, ByteView>) return ByteView(part).size();
  return sizeof(T);
}

template <class... Parts>
Bytes make_key(const Parts&... parts) {
  Bytes key;
  key.reserve((room_for(parts) + ...));
  (put(key, parts), ...);
  return key;
}

// The value that starts at byte `offset` of `key`.
template <class T>
T key_part(ByteView key, std::size_t offset = 0) {
  T value{};
  key.remove_prefix(std::min(offset, key.size()));
  take(key, value);
  return value;
}

}  // namespace patchfs
