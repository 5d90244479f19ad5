#include "sync/record_copy.h"

#include "tree/state.h"

namespace patchfs {
namespace {

constexpr ByteView kProgressKey = "copy";

}  // namespace

std::pair<RecordPart, bool> next_record_part(const Rows& rows, Bytes& after,
                                             std::size_t limit_bytes) {
  RecordPart part{.after = after};
  std::vector<Bytes> strings;
  std::size_t bytes = 0;
  rows.scan(Table::record, just_after(after), {}, [&](Row row) {
    strings.emplace_back(after = row.key);
    strings.emplace_back(row.value);
    bytes += row.key.size() + row.value.size();
    return bytes < limit_bytes;
  });
  part.rows = compress_strings(std::move(strings));
  return {std::move(part), bytes < limit_bytes};
}

RecordCopy::RecordCopy(Buffer& rows, Queue& queue)
    : rows_(rows), queue_(queue), progress_(rows.load<CopyProgress>(Table::meta, kProgressKey)) {}

void RecordCopy::begin() {
  progress_.emplace();
  rows_.put(Table::meta, Bytes(kProgressKey), encode(*progress_));
}

Result<void> RecordCopy::accept(const RecordPart& part) {
  if (!progress_ || part.after != progress_->after) return fail(std::errc::invalid_argument);
  const auto strings = expand_strings(part.rows, kMaxRecordPartBytes);
  PATCHFS_TRY(strings);
  Result<void> outcome;
  for (std::size_t i = 0; i + 1 < strings->size(); i += 2) {
    const Row row{(*strings)[i], (*strings)[i + 1]};
    if (row.key <= progress_->after || !is_well_formed(row)) {
      outcome = fail(std::errc::bad_message, "its record has a malformed row");
      break;
    }
    queue_.adopt_row(row);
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
