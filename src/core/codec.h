// The boundary to protobuf-c. It carries the structs of core/message.h to and from the generated C
// structs by walking their descriptors, so no message needs code of its own. Include it only in
// source files that use PATCHFS_CODEC.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <memory_resource>
#include <variant>
#include <vector>

#include "core/message.h"

// Defines encode<Type> and decode<Type>, for the message that protoc-c calls `name`.
#define PATCHFS_CODEC(Type, name)                                  \
  template <>                                                      \
  const ProtobufCMessageDescriptor& codec::descriptor_of<Type>() { \
    return patchfs__##name##__descriptor;                          \
  }                                                                \
  template Bytes encode<Type>(const Type&);                        \
  template std::optional<Type> decode<Type>(ByteView)

namespace patchfs::codec {

using Field = ProtobufCFieldDescriptor;
using Schema = ProtobufCMessageDescriptor;

template <class T>
const Schema& descriptor_of();

// Holds the C structs of one message.
class Arena {
 public:
  Arena();
  std::byte* allocate(std::size_t size);
  ProtobufCMessage* make(const Schema& schema);
  const ProtobufCMessage* unpack(const Schema& schema, ByteView bytes);  // Null if malformed.

 private:
  std::array<std::byte, 2048> initial_;
  std::pmr::monotonic_buffer_resource memory_;
  std::size_t allowance_bytes_ = 0;
};

Bytes pack(const ProtobufCMessage& message);

// Asserts that the next of the comma-separated `names` is `name`, and removes it.
void check_name(std::string_view& names, std::string_view name);

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <class... Args, template <class...> class Template>
inline constexpr bool kIs<Template<Args...>, Template> = true;

template <class T>
concept Message = requires { T::kFieldNames; };
template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

// The width of a type that is sent as the bytes that `put` gives.
template <class T>
inline constexpr std::size_t kWidth = T::kBytes;
template <std::size_t N>
inline constexpr std::size_t kWidth<Fixed<N>> = N;

// How protobuf-c holds one value of a type.
template <class T>
using Slot =
    std::conditional_t<Message<T>, ProtobufCMessage*,
                       std::conditional_t<std::is_same_v<T, bool>, protobuf_c_boolean,
                                          std::conditional_t<Number<T>, T, ProtobufCBinaryData>>>;

template <class T, class Struct>
T& at(Struct& message, unsigned offset) {
  using Byte = std::conditional_t<std::is_const_v<Struct>, const std::byte, std::byte>;
  return *reinterpret_cast<T*>(reinterpret_cast<Byte*>(&message) + offset);
}

inline const Schema& schema_of(const Field& field) {
  return *static_cast<const Schema*>(field.descriptor);
}

// How many fields of the schema a member stands for.
template <class T>
inline constexpr std::size_t kSpan = 1;
template <class... Alternatives>
inline constexpr std::size_t kSpan<std::variant<Alternatives...>> = sizeof...(Alternatives);

// Calls visit(member, first field) for each member, while it returns true.
template <class T, class Visit>
bool for_each_member(T& message, const Schema& schema, Visit visit) {
  const Field* next = schema.fields;
  const auto step = [&]<class Member>(Member& member) {
    return visit(member, std::exchange(next, next + kSpan<std::remove_const_t<Member>>));
  };
  return std::apply([&](auto&... members) { return (step(members) && ...); }, message.fields());
}

// Checking that a struct mirrors its message.

template <class T>
bool check(const Schema& schema);

template <class T>
void check_type(const Field& field) {
  PATCHFS_ASSERT((field.label == PROTOBUF_C_LABEL_REPEATED) == (kIs<T, std::vector>));
  const auto check_value = [&]<class Value>(std::type_identity<Value>) {
    if constexpr (Message<Value>) {
      PATCHFS_ASSERT(field.type == PROTOBUF_C_TYPE_MESSAGE && check<Value>(schema_of(field)));
    } else if constexpr (std::is_same_v<Value, bool>) {
      PATCHFS_ASSERT(field.type == PROTOBUF_C_TYPE_BOOL);
    } else if constexpr (Number<Value> && sizeof(Value) == 4) {
      PATCHFS_ASSERT(field.type == PROTOBUF_C_TYPE_UINT32);
    } else if constexpr (Number<Value>) {
      static_assert(sizeof(Value) == 8);
      PATCHFS_ASSERT(field.type == PROTOBUF_C_TYPE_UINT64 || field.type == PROTOBUF_C_TYPE_FIXED64);
    } else {
      PATCHFS_ASSERT(field.type == PROTOBUF_C_TYPE_BYTES);
    }
  };
  if constexpr (kIs<T, std::vector> || kIs<T, std::optional>) {
    check_value(std::type_identity<typename T::value_type>{});
  } else {
    check_value(std::type_identity<T>{});
  }
}

template <class T>
bool check(const Schema& schema) {
  const T message{};
  std::string_view names = T::kFieldNames;
  const Field* const end = schema.fields + schema.n_fields;
  const Field* reached = nullptr;
  for_each_member(message, schema, [&]<class Member>(const Member& member, const Field* field) {
    reached = field + kSpan<Member>;
    PATCHFS_ASSERT(reached <= end);
    if constexpr (kIs<Member, std::variant>) {
      [&]<class... Each>(const std::variant<Each...>&) {
        (check_type<Each>(*field++), ...);
      }(member);
      check_name(names, {});
    } else {
      check_type<Member>(*field);
      check_name(names, field->name);
    }
    return true;
  });
  return reached == end;
}

template <class T>
const Schema& checked_schema() {
  static const bool kMirrors = check<T>(descriptor_of<T>());
  PATCHFS_ASSERT(kMirrors);
  return descriptor_of<T>();
}

// From our structs to protobuf-c's.

template <Message T>
ProtobufCMessage* lower(const T& message, const Schema& schema, Arena& arena);

template <class T>
Slot<T> lower_value(const T& value, const Field& field, Arena& arena) {
  if constexpr (Message<T>) {
    return lower(value, schema_of(field), arena);
  } else if constexpr (Number<T>) {
    return value;
  } else if constexpr (std::is_same_v<T, Bytes>) {
    // Packing only reads it.
    return {value.size(), const_cast<std::uint8_t*>(raw(ByteView(value)))};
  } else {
    thread_local Bytes scratch;
    scratch.clear();
    put(scratch, value);
    void* copy = std::memcpy(arena.allocate(kWidth<T>), scratch.data(), kWidth<T>);
    return {kWidth<T>, static_cast<std::uint8_t*>(copy)};
  }
}

template <class T>
void lower_present(const T& value, const Field& field, ProtobufCMessage& out, Arena& arena) {
  at<Slot<T>>(out, field.offset) = lower_value(value, field, arena);
  // A oneof's case, or the has_ flag. Other submessages have neither.
  if (field.quantifier_offset != 0) at<std::uint32_t>(out, field.quantifier_offset) = field.id;
}

template <Message T>
ProtobufCMessage* lower(const T& message, const Schema& schema, Arena& arena) {
  ProtobufCMessage& out = *arena.make(schema);
  for_each_member(message, schema, [&]<class Member>(const Member& member, const Field* field) {
    if constexpr (kIs<Member, std::variant>) {
      const Field& chosen = field[member.index()];
      std::visit([&](const auto& value) { lower_present(value, chosen, out, arena); }, member);
    } else if constexpr (kIs<Member, std::vector>) {
      using Element = Slot<typename Member::value_type>;
      // NOLINTNEXTLINE(bugprone-sizeof-expression): an element may be a pointer.
      auto* slot = reinterpret_cast<Element*>(arena.allocate(member.size() * sizeof(Element)));
      at<Element*>(out, field->offset) = slot;
      at<std::size_t>(out, field->quantifier_offset) = member.size();
      for (const auto& value : member) *slot++ = lower_value(value, *field, arena);
    } else if constexpr (kIs<Member, std::optional>) {
      if (member) lower_present(*member, *field, out, arena);
    } else if (member != Member{}) {
      lower_present(member, *field, out, arena);
    }
    return true;
  });
  return &out;
}

// From protobuf-c's structs to ours. These return false if a value has the wrong width, or a oneof
// has no case.

template <Message T>
bool lift(const ProtobufCMessage& in, T& message);

template <class T>
bool lift_value(const Slot<T>& slot, T& value) {
  if constexpr (Message<T>) {
    return lift(*slot, value);
  } else if constexpr (Number<T>) {
    value = static_cast<T>(slot);
  } else {
    ByteView bytes(reinterpret_cast<const char*>(slot.data), slot.len);
    if constexpr (std::is_same_v<T, Bytes>) {
      value = bytes;
    } else {
      if (bytes.size() != kWidth<T>) return false;
      take(bytes, value);
    }
  }
  return true;
}

template <class T>
bool lift_present(const ProtobufCMessage& in, const Field& field, T& value) {
  return lift_value(at<const Slot<T>>(in, field.offset), value);
}

bool is_present(const ProtobufCMessage& in, const Field& field);

template <class... Each>
bool lift_oneof(const ProtobufCMessage& in, const Field* field, std::variant<Each...>& oneof) {
  return (
      (is_present(in, *field++) && lift_present(in, field[-1], oneof.template emplace<Each>())) ||
      ...);
}

template <Message T>
bool lift(const ProtobufCMessage& in, T& message) {
  const auto lift_member = [&]<class Member>(Member& member, const Field* field) {
    if constexpr (kIs<Member, std::variant>) {
      return lift_oneof(in, field, member);
    } else if constexpr (kIs<Member, std::vector>) {
      const auto* slot = at<const Slot<typename Member::value_type>* const>(in, field->offset);
      member.resize(at<const std::size_t>(in, field->quantifier_offset));
      return std::ranges::all_of(member, [&](auto& value) { return lift_value(*slot++, value); });
    } else if constexpr (kIs<Member, std::optional>) {
      return !is_present(in, *field) || lift_present(in, *field, member.emplace());
    } else {
      return !is_present(in, *field) || lift_present(in, *field, member);
    }
  };
  return for_each_member(message, *in.descriptor, lift_member);
}

}  // namespace patchfs::codec

namespace patchfs {

template <class T>
Bytes encode(const T& message) {
  codec::Arena arena;
  return codec::pack(*codec::lower(message, codec::checked_schema<T>(), arena));
}

template <class T>
std::optional<T> decode(ByteView bytes) {
  codec::Arena arena;
  const ProtobufCMessage* in = arena.unpack(codec::checked_schema<T>(), bytes);
  std::optional<T> message(std::in_place);
  if (in == nullptr || !codec::lift(*in, *message)) message.reset();
  return message;
}

}  // namespace patchfs
