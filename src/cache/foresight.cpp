#include "cache/foresight.h"

namespace patchfs {
namespace {

constexpr std::uint64_t kUnearnedBytes = 32 * kKiB;
constexpr std::uint64_t kReadersAtFullLead = 4;

class Opening final : public Provider {
 public:
  Opening(ChunkStore& chunks, std::uint64_t lead_bytes)
      : chunks_(chunks), lead_bytes_(lead_bytes) {}

  [[nodiscard]] bool has(const ChunkId& chunk) const override { return chunks_.is_open(chunk); }
  [[nodiscard]] bool ask(const Portion& portion) const override {
    return chunks_.open_ahead(portion.chunk, portion.bytes, lead_bytes_);
  }
  [[nodiscard]] bool is_asked(const ChunkId& /*chunk*/) const override { return false; }
  [[nodiscard]] bool is_lost(const ChunkId& /*chunk*/) const override { return true; }

 private:
  ChunkStore& chunks_;
  std::uint64_t lead_bytes_;
};

}  // namespace

void Foresight::note(const Reading& reading, bool is_miss) {
  if (reading.is_last) {
    read_ahead_.stop(reading.inode);
  } else {
    read_ahead_.note(tree_, reading.inode, reading.offset, reading.length, lead_bytes_);
  }
  if (reading.offset > 0) return;
  earned_bytes_ =
      is_miss ? earned_bytes_ / 2 : std::min(earned_bytes_ + reading.length, lead_bytes_);
  walk_ahead_.note(tree_, reading.inode, is_miss, kUnearnedBytes + earned_bytes_);
}

bool Foresight::tend(const std::vector<Reading>& readings) {
  const bool has_missed = chunks_.unprepared_reads() > unprepared_reads_;
  unprepared_reads_ = chunks_.unprepared_reads();
  for (const Reading& reading : readings) note(reading, has_missed);
  const std::uint64_t all_leads_bytes = kReadersAtFullLead * lead_bytes_;
  read_ahead_.tend(Opening(chunks_, all_leads_bytes));
  const bool has_more = walk_ahead_.tend(tree_, Opening(chunks_, all_leads_bytes / 2));
  chunks_.start_opening();
  return has_more;
}

}  // namespace patchfs
