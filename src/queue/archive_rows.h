// The keys and values of Table::history.
//
//   'c', stamp                  a Cut
//   'g', map, through           a Gap's `kept`, and the stamp of the patch that made it
//   'i', stamp, kind, row's key (empty) the 'u' and 'g' rows in order of time
//   'p'                         CutPace
//   't', stamp, row's key       a chore for when that patch is past the horizon: to sweep behind
//                               that 'c' or 'g' row. The value is the key from which to go on
//   'u', tree key, stamp        what the key held before that patch: 1 and the value, or else 0
#pragma once

#include "tree/state.h"

namespace patchfs {

enum class ArchiveRow : std::uint8_t {
  cut = 'c',
  gap = 'g',
  index = 'i',
  pace = 'p',
  chore = 't',
  undo = 'u'
};

// schema/queue.proto explains the fields.
struct Cut {
  std::uint64_t changed_ns = 0;
  Marks retired;
  bool is_snapshot = false;
  bool is_lasting = false;
  bool is_dropped = false;
  bool is_demanded = false;
  Stamp kept_through;
  PATCHFS_FIELDS(Cut, changed_ns, retired, is_snapshot, is_lasting, is_dropped, is_demanded,
                 kept_through);

  [[nodiscard]] bool is_in_history() const { return !is_snapshot && !is_dropped; }
  [[nodiscard]] bool may_yield() const { return !is_snapshot && !is_demanded; }
};

struct CutPace {
  Stamp changed;
  std::uint32_t cuts = 0;
  bool is_demanded = false;
  PATCHFS_FIELDS(CutPace, changed, cuts, is_demanded);
};

// The key of an 'u' row, in its parts.
struct UndoKey {
  ByteView key;
  Stamp stamp;

  static UndoKey of(ByteView bytes) {
    const std::size_t stamp_at = bytes.size() - Stamp::kBytes;
    return {bytes.substr(1, stamp_at - 1), key_part<Stamp>(bytes, stamp_at)};
  }
  [[nodiscard]] Bytes bytes() const { return make_key(ArchiveRow::undo, key, stamp); }
  // A file's inode comes before its extents.
  [[nodiscard]] Bytes index() const {
    return make_key(ArchiveRow::index, stamp, kind_of(key), ArchiveRow::undo, key);
  }
};

// An 'i' row's key. The stamp that ends the other row's key is not repeated.
struct IndexKey {
  Stamp stamp;
  ArchiveRow row{};
  ByteView key;  // Of the tree; or for a gap, its map.

  static constexpr std::size_t kKeyOffset = 1 + Stamp::kBytes + 2;
  static IndexKey of(ByteView bytes) {
    return {key_part<Stamp>(bytes, 1), key_part<ArchiveRow>(bytes, kKeyOffset - 1),
            bytes.substr(kKeyOffset)};
  }
};

inline std::optional<ByteView> undone_value(ByteView row) {
  return row.starts_with('\1') ? std::optional(row.substr(1)) : std::nullopt;
}

}  // namespace patchfs
