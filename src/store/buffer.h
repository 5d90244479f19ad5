// Sorted writes in memory, in front of other rows.
#pragma once

#include <absl/container/btree_map.h>

#include <array>
#include <optional>

#include "store/rows.h"

namespace patchfs {

struct WriteSet {
  using Changes = absl::btree_map<Bytes, std::optional<Bytes>, std::less<>>;  // nullopt: erased.

  std::array<Changes, kTableCount> tables;
  std::size_t memory_bytes = 0;  // An estimate that includes overhead. Zero if there is no change.

  void set(Table table, Bytes key, std::optional<Bytes> value);
};

// Shows the rows below it as its writes leave them. Those rows may change meanwhile.
// Not thread-safe.
class Buffer : public Rows {
 public:
  explicit Buffer(const Rows& below) : below_(below) {}
  // A buffer over a buffer, which the compiler would otherwise take for a copy.
  // NOLINTNEXTLINE(google-explicit-constructor)
  explicit Buffer(const Buffer& below) : Buffer(static_cast<const Rows&>(below)) {}
  Buffer(Buffer&&) = delete;

  [[nodiscard]] std::optional<ByteView> get(Table table, ByteView key) const override;
  [[nodiscard]] std::optional<Row> first(Table table, ByteView from, ByteView until) const override;

  void put(Table table, Bytes key, Bytes value);
  void erase(Table table, Bytes key);

  [[nodiscard]] const WriteSet& writes() const { return writes_; }
  WriteSet take();               // Leaves this buffer empty.
  void absorb(WriteSet writes);  // As if they were made here, now.

 private:
  const Rows& below_;
  WriteSet writes_;
};

}  // namespace patchfs
