#include "core/codec.h"

namespace patchfs::codec {
namespace {

// Two bytes of input can cost protobuf-c a whole struct. Honest messages stay far below this.
constexpr std::size_t kMaxExpansion = 48;

}  // namespace

Arena::Arena() : memory_(initial_.data(), initial_.size()) {}

std::byte* Arena::allocate(std::size_t size) {
  return static_cast<std::byte*>(memory_.allocate(size, alignof(std::uint64_t)));
}

ProtobufCMessage* Arena::make(const Schema& schema) {
  void* message = allocate(schema.sizeof_message);
  protobuf_c_message_init(&schema, message);
  return static_cast<ProtobufCMessage*>(message);
}

const ProtobufCMessage* Arena::unpack(const Schema& schema, ByteView bytes) {
  allowance_bytes_ = initial_.size() + kMaxExpansion * bytes.size();
  ProtobufCAllocator allocator{
      .alloc = [](void* self, std::size_t size) -> void* {
        Arena& arena = *static_cast<Arena*>(self);
        if (size > arena.allowance_bytes_) return nullptr;
        arena.allowance_bytes_ -= size;
        return arena.allocate(size);
      },
      .free = [](void* /*self*/, void* /*pointer*/) {},
      .allocator_data = this,
  };
  return protobuf_c_message_unpack(&schema, &allocator, bytes.size(), raw(bytes));
}

Bytes pack(const ProtobufCMessage& message) {
  Bytes bytes(protobuf_c_message_get_packed_size(&message), '\0');
  protobuf_c_message_pack(&message, raw(bytes));
  return bytes;
}

void check_name(std::string_view& names, std::string_view name) {
  const std::string_view next = names.substr(0, names.find(','));
  PATCHFS_ASSERT(name.empty() || next == name);
  names.remove_prefix(std::min(names.size(), next.size() + std::string_view(", ").size()));
}

bool is_present(const ProtobufCMessage& in, const Field& field) {
  if (field.quantifier_offset == 0) return at<const void* const>(in, field.offset) != nullptr;
  const auto quantifier = at<const std::uint32_t>(in, field.quantifier_offset);
  return (field.flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0 ? quantifier == field.id
                                                          : quantifier != 0;
}

}  // namespace patchfs::codec
