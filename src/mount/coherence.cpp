#include "mount/coherence.h"

#include <sys/stat.h>

#include <algorithm>
#include <ranges>

#include "mount/side_door.h"
#include "volume/volume.h"

namespace patchfs {
namespace {

constexpr std::size_t kMaxUnfenced = 1024;
// A mapping can fault its pages back in for ever.
constexpr int kMaxRounds = 8;
// A drop may wait for a read that waits for a peer. The rest of the mount must not.
constexpr Duration kMaxGateTime = std::chrono::seconds(1);

}  // namespace

void Coherence::after_step(const std::optional<Stale>& shown,
                           const std::optional<Stale>& withdraw) {
  is_showing_ = false;
  if (shown) show(*shown);
  if (withdrawal_ && withdrawal_->is_over) note_sizes();  // Local calls go on meanwhile.
  if (withdraw) this->withdraw(*withdraw);
}

void Coherence::drop(const Stale& stale, Notifier::Done done) {
  Notices notices = take_fences();
  for (const Stale::Name& name : stale.names) notices.drop_name(name.directory, name.name);
  for (const FileId file : stale.files) notices.drop_file(file);
  notifier_.send(Notifier::Line::general, std::move(notices), std::move(done));
}

Coherence::Gate Coherence::gate() const {
  if (is_showing_) return Gate::shut;
  return gated_batches_ > 0 && clock_.now() < gate_deadline_ ? Gate::pages_only : Gate::open;
}

Instant Coherence::wake() const {
  return gate() == Gate::pages_only ? gate_deadline_ : Instant::max();
}

double Coherence::lease_name(FileId directory, ByteView name) {
  if (withdrawal_ || is_past(directory)) return 0;
  unfenced_.insert(directory);
  if (unfenced_.size() > kMaxUnfenced) notifier_.send(Notifier::Line::general, take_fences());
  return may_name_copy(name) ? 0 : kLeaseSeconds;
}

double Coherence::lease_attributes(FileId file, const Stat& stat) {
  if (is_past(file)) return 0;
  if (!withdrawal_) return kLeaseSeconds;
  // Even without a lease, old attributes that arrive late make the kernel ignore newer ones. That
  // matters where it goes on to read by the size.
  if (S_ISREG(stat.mode)) withdrawal_->touched.insert(file);
  return 0;
}

void Coherence::renamed(FileId directory, ByteView name) {
  if (!withdrawal_) return;
  auto entry = withdrawal_->names.extract({directory, Bytes(name)});
  if (entry) withdrawal_->renamed.push_back(std::move(entry.value()));
}

// Pages that were read before the first such handle are unknown to `mappings_`.
bool Coherence::may_keep_pages(FileId file) const {
  return !withdrawal_ || !withdrawal_->read.contains(file) || mappings_.is_open(file);
}

// If the kernel has only just learnt of the file, it may be stale without being withdrawn.
void Coherence::opened(FileId file) {
  mappings_.opened(file);
  if (withdrawal_) mappings_.watch(file);
}

void Coherence::note_read(FileId file, std::uint64_t offset, const Pieces& pieces) {
  if (withdrawal_) {
    withdrawal_->touched.insert(file);
    withdrawal_->read.insert(file);
  }
  mappings_.note_read(file, offset, pieces);
}

void Coherence::note_written(FileId file, std::uint64_t offset, ByteView bytes) {
  if (withdrawal_) withdrawal_->touched.insert(file);
  mappings_.note_written(file, offset, bytes);
}

std::vector<Mappings::Store> Coherence::stores_in(FileId file, std::uint64_t offset,
                                                  ByteView bytes) const {
  return mappings_.stores_in(file, offset, bytes,
                             is_rising(file) ? rising_.at(file) : kMaxFileBytes);
}

void Coherence::drop_pages(FileId file) {
  notifier_.send(Notifier::Line::pages, Notices().drop_file(file));
}

// Never on this thread: through `posix_fadvise`, even the writer's own handle can hold the page.
void Coherence::settle(const DirectWrite& write, Notifier::Done done) {
  const std::uint64_t begin = std::min(write.offset, write.former_size);
  Notices notices;
  notices.drop_range(write.file, begin, write.end);
  if (write.end > write.former_size) {
    rising_[write.file] = write.former_size;
    notices.raise_size(write.file, write.end, write.last_byte);
    notices.drop_range(write.file, begin, write.end);
  }
  notifier_.send(Notifier::Line::writes, std::move(notices),
                 [this, file = write.file, then = std::move(done)]() mutable {
                   rising_.erase(file);
                   then();
                 });
}

bool Coherence::bars_direct_writes(FileId file) const {
  return withdrawal_ && withdrawal_->files.contains(file) &&
         (withdrawal_->is_over || gate() != Gate::open);
}

void Coherence::withdraw(const Stale& stale) {
  withdrawal_ = Withdrawal{.names{stale.names.begin(), stale.names.end()},
                           .files{stale.files.begin(), stale.files.end()}};
  auto begin = [this, stale] {
    if (is_taken_in()) mappings_.forget_changes();
    for (const FileId file : stale.files) mappings_.watch(file);
    drop(stale, [this] { drop_touched(); });
  };
  if (std::ranges::none_of(stale.files, [&](FileId file) { return size_of(file).has_value(); })) {
    return begin();
  }
  // Behind the gate, the root's lock may not be had. This also waits for step 4 of the last change,
  // whose answers the drop would void.
  Notices notices;
  notices.find_side_door();
  notifier_.send(Notifier::Line::sizes, std::move(notices), std::move(begin));
}

void Coherence::drop_touched() {
  PATCHFS_ASSERT(withdrawal_.has_value());
  const auto is_withdrawn = [&files = withdrawal_->files](FileId file) {
    return files.contains(file);
  };
  if (std::ranges::any_of(std::views::keys(rising_), is_withdrawn))
    return send_behind_gate(Notifier::Line::writes, {}, [this] { drop_touched(); });
  Notices notices;
  if (withdrawal_->rounds++ < kMaxRounds) {
    for (const FileId file : withdrawal_->files) {
      if (withdrawal_->touched.erase(file) != 0) notices.drop_file(file);
    }
  }
  if (notices.bytes().empty()) {
    note_sizes();
    withdrawal_->is_over = true;
    is_showing_ = true;
    on_withdrawn_();
  } else {
    send_behind_gate(Notifier::Line::pages, std::move(notices), [this] { drop_touched(); });
  }
}

void Coherence::note_sizes() {
  mappings_.will_show([this](FileId file) { return size_of(file).value_or(0); });
}

void Coherence::show(const Stale& stale) {
  const Withdrawal done = std::exchange(withdrawal_, std::nullopt).value_or(Withdrawal{});
  mappings_.shown(stale.files);
  Notices files;
  for (const FileId file : stale.files) {
    if (!done.files.contains(file) || done.touched.contains(file)) files.drop_file(file);
  }
  std::vector<FileId> refreshed;
  for (const FileId file : stale.files) {
    const std::optional<std::uint64_t> size = size_of(file);
    if (!size) continue;
    files.refresh_file(file, *size);
    refreshed.push_back(file);
    // In case a local write has raised the size, which leaves a zeroed page in place.
    if (const std::uint64_t former = mappings_.former_size(file); former < *size)
      files.drop_range(file, former, former + 1);
  }
  // These entries would keep the kernel from forgetting a file that is removed.
  for (const FileId file : refreshed)
    files.drop_name(SideDoor::kDirectory, SideDoor::name_of(file));
  if (!files.bytes().empty()) {
    send_behind_gate(Notifier::Line::sizes, std::move(files), [this] { mappings_.taken_in(); });
  }

  Notices names;
  for (const Stale::Name& name : stale.names) names.drop_name(name.directory, name.name);
  for (const Stale::Name& name : done.renamed) names.drop_name(name.directory, name.name);
  if (!names.bytes().empty()) notifier_.send(Notifier::Line::general, std::move(names));
}

void Coherence::send_behind_gate(Notifier::Line line, Notices notices, Notifier::Done done) {
  ++gated_batches_;
  gate_deadline_ = clock_.now() + kMaxGateTime;
  notifier_.send(line, std::move(notices), [this, then = std::move(done)]() mutable {
    --gated_batches_;
    then();
  });
}

std::optional<std::uint64_t> Coherence::size_of(FileId file) {
  const Result<Stat> stat = volume_.stat(file);
  return stat && S_ISREG(stat->mode) ? std::optional(stat->size) : std::nullopt;
}

Notices Coherence::take_fences() {
  Notices notices;
  for (const FileId directory : unfenced_) notices.fence(directory);
  unfenced_.clear();
  return notices;
}

}  // namespace patchfs
