// Structs that are stored or sent. Each mirrors a message in schema/, field for field.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "core/bytes.h"
#include "core/result.h"

// Lists a struct's members in the order, and by the names, of its message's fields. A
// std::variant member stands for a oneof, whose fields follow each other.
#define PATCHFS_FIELDS(Type, ...)                               \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  auto fields() const { return std::tie(__VA_ARGS__); }         \
  bool operator==(const Type&) const = default

namespace patchfs {

// Both exist for each type that some source file names in PATCHFS_CODEC (core/codec.h).
template <class T>
Bytes encode(const T& message);

// Takes any bytes, in time and memory that are linear in their length.
template <class T>
std::optional<T> decode(ByteView bytes);

// For bytes from our own store.
template <class T>
T decode_stored(ByteView bytes) {
  std::optional<T> message = decode<T>(bytes);
  if (!message) throw StoreDamaged("a row does not decode");
  return *std::move(message);
}

}  // namespace patchfs
