// Sorted tables of rows, as every layer of the store shows them.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>

#include "core/bytes.h"
#include "core/message.h"

namespace patchfs {

// Raised with any change to a key, a row, a segment, or to what `apply` does with a patch.
constexpr std::uint32_t kStoreFormat = 5;

// docs/formats.md lists the keys and values.
enum class Table : std::uint8_t {
  meta,         // Single rows about this node, by name.
  record,       // The tree after all retired patches.
  overlay,      // What queued patches wrote, by key.
  listed,       // The directory entries that are live in the overlay.
  readers,      // What queued patches read, by key.
  queue,        // The queued patches, by stamp.
  patches,      // Every log's patches, until the horizon.
  seals,        // The signatures that end each log's batches.
  logs,         // Each member, and how far its log has come here.
  invitations,  // The tokens that this node has made.
  chunks,       // Where each chunk lies, and how many things refer to it.
  segments,     // How large each segment is, and how much of it is dead.
  garbage,      // Chunks that nothing refers to.
  missing,      // Chunks that something refers to and that are not here.
  cache,        // What a cache must keep, and what it has used.
  history,      // What retired patches replaced.
};
constexpr std::size_t kTableCount = static_cast<std::size_t>(Table::history) + 1;

constexpr std::size_t index_of(Table table) { return static_cast<std::size_t>(table); }

constexpr std::size_t kMaxKeyBytes = 511;

struct Row {
  ByteView key;  // 1 to kMaxKeyBytes.
  ByteView value;
};

// Views that a read returns die at the next write to this layer or one below it.
// Reads throw StoreDamaged if the database is.
class Rows {
 public:
  virtual ~Rows() = default;

  [[nodiscard]] virtual std::optional<ByteView> get(Table table, ByteView key) const = 0;

  // The first row with from <= key < until. An empty `until` is no bound. Erased rows that are not
  // yet committed are stepped over one by one, so give the tightest bounds that are known.
  [[nodiscard]] virtual std::optional<Row> first(Table table, ByteView from,
                                                 ByteView until) const = 0;

  // Visits the rows of that range in order, while `visit` returns true. `visit` may write, but
  // must not use its row after that.
  void scan(Table table, ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const;

  template <class Message>
  [[nodiscard]] std::optional<Message> load(Table table, ByteView key) const {
    const std::optional<ByteView> value = get(table, key);
    if (!value) return std::nullopt;
    return decode_stored<Message>(*value);
  }
};

}  // namespace patchfs
