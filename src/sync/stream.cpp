#include "sync/stream.h"

namespace patchfs {

using ItemLength = std::uint32_t;

std::optional<Piece> Outlet::next(std::size_t limit_bytes,
                                  absl::FunctionRef<std::optional<Item>()> source) {
  Piece piece = probe();
  while (piece.bytes.size() < limit_bytes) {
    if (item_sent_ == item_.size()) {
      const std::optional<Item> item = source();
      if (!item) break;
      item_ = encode(*item);
      item_.insert(0, make_key(static_cast<ItemLength>(item_.size())));
      item_sent_ = 0;
    }
    const ByteView part = ByteView(item_).substr(item_sent_, limit_bytes - piece.bytes.size());
    piece.bytes += part;
    item_sent_ += part.size();
  }
  if (piece.bytes.empty()) return std::nullopt;
  sent_ += piece.bytes.size();
  return piece;
}

Result<void> Inlet::accept(const Piece& piece, std::size_t max_item_bytes,
                           absl::FunctionRef<Result<void>(Item)> sink) {
  if (piece.stream != stream_) return {};
  if (piece.offset != received_ || piece.run != run_.value_or(piece.run)) {
    return fail(std::errc::invalid_argument);
  }
  run_ = piece.run;
  received_ += piece.bytes.size();
  partial_ += piece.bytes;

  ByteView rest = partial_;
  while (rest.size() >= sizeof(ItemLength)) {
    const auto length = key_part<ItemLength>(rest);
    if (length > max_item_bytes) {
      return fail(std::errc::bad_message, "it began an item of {} bytes, and the limit is {}",
                  length, max_item_bytes);
    }
    if (rest.size() - sizeof length < length) break;
    std::optional<Item> item = decode<Item>(rest.substr(sizeof length, length));
    if (!item) return fail(std::errc::bad_message, "it sent a malformed item");
    PATCHFS_TRY(sink(*std::move(item)));
    rest.remove_prefix(sizeof length + length);
  }
  partial_.erase(0, partial_.size() - rest.size());
  return {};
}

}  // namespace patchfs
