#include "sync/record_copy.h"

#include "tree/state.h"

namespace patchfs {
namespace {

constexpr ByteView kProgressKey = "copy";

// Later than any key of a tree.
ByteView history_prefix() {
  static const Bytes kPrefix(kGroupBytes, '\xff');
  return kPrefix;
}

}  // namespace

std::pair<RecordPart, bool> next_record_part(const Rows& rows, Bytes& after,
                                             std::size_t limit_bytes) {
  RecordPart part{.after = after};
  std::vector<Bytes> strings;
  std::size_t bytes = 0;
  const auto add = [&](Table table, ByteView prefix) {
    const Bytes from =
        after.starts_with(prefix) ? just_after(after.substr(prefix.size())) : Bytes();
    rows.scan(table, from, {}, [&](Row row) {
      strings.emplace_back(after = make_key(prefix, row.key));
      strings.emplace_back(row.value);
      bytes += row.key.size() + row.value.size();
      return bytes < limit_bytes;
    });
  };
  add(Table::record, {});
  if (bytes < limit_bytes) add(Table::history, history_prefix());
  part.rows = compress_strings(std::move(strings));
  return {std::move(part), bytes < limit_bytes};
}

RecordCopy::RecordCopy(Buffer& rows, Queue& queue)
    : rows_(rows), queue_(queue), progress_(rows.load<CopyProgress>(Table::meta, kProgressKey)) {}

void RecordCopy::begin() {
  progress_.emplace();
  rows_.put(Table::meta, Bytes(kProgressKey), encode(*progress_));
}

bool RecordCopy::adopt(Row row) {
  if (row.key.starts_with(history_prefix()))
    return queue_.archive().adopt_row({row.key.substr(history_prefix().size()), row.value});
  if (!is_well_formed(row)) return false;
  queue_.adopt_row(row);
  return true;
}

Result<void> RecordCopy::accept(const RecordPart& part) {
  if (!progress_ || part.after != progress_->after) return fail(std::errc::invalid_argument);
  const auto strings = expand_strings(part.rows, kMaxRecordPartBytes);
  PATCHFS_TRY(strings);
  Result<void> outcome;
  for (std::size_t i = 0; i + 1 < strings->size(); i += 2) {
    const Row row{(*strings)[i], (*strings)[i + 1]};
    if (row.key <= progress_->after || !adopt(row)) {
      outcome = fail(std::errc::bad_message, "its record has a malformed row");
      break;
    }

    progress_->after = row.key;
    ++progress_->rows;
  }
  rows_.put(Table::meta, Bytes(kProgressKey), encode(*progress_));
  if (!outcome || !part.end) return outcome;
  PATCHFS_TRY(queue_.adopt(part.end->record, part.end->highest, part.end->logs));
  rows_.erase(Table::meta, Bytes(kProgressKey));
  progress_.reset();
  return {};
}

}  // namespace patchfs
