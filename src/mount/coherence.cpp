#include "mount/coherence.h"

#include <sys/stat.h>

#include <algorithm>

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

void Coherence::opened(FileId file) { ++open_[file].handles; }

void Coherence::closed(FileId file) {
  if (--open_.at(file).handles == 0) open_.erase(file);
}

void Coherence::cached_pages(FileId file) {
  if (const auto found = open_.find(file); found != open_.end()) found->second.cached_pages = true;
  if (withdrawal_) withdrawal_->touched.insert(file);
}

void Coherence::drop_pages(FileId file) {
  notifier_.send(Notifier::Line::pages, Notices().drop_file(file));
}

void Coherence::settle(const DirectWrite& write, Notifier::Done done) {
  if (!std::exchange(open_.at(write.file).cached_pages, false) && !write.changed_mode)
    return raise_size(write, std::move(done));
  former_sizes_[write.file] = write.former_size;
  auto go_on = [this, write, then = std::move(done)]() mutable {
    const bool is_overtaken = former_sizes_.erase(write.file) == 0;  // By another site's change.
    is_overtaken ? then() : raise_size(write, std::move(then));
  };
  notifier_.send(Notifier::Line::pages, Notices().drop_file(write.file), std::move(go_on));
}

void Coherence::raise_size(const DirectWrite& write, Notifier::Done done) {
  const bool is_withdrawn = withdrawal_ && withdrawal_->files.contains(write.file);
  // Without a further round of drops, the change could be shown first. But then the gate is closed.
  const bool is_too_late = is_withdrawn && (is_showing_ || withdrawal_->rounds >= kMaxRounds);
  if (write.end <= write.former_size || is_too_late) return done();
  if (is_withdrawn) withdrawal_->touched.insert(write.file);
  // Never on this thread: through `posix_fadvise`, even the writer's own handle can hold the page.
  Notices notices;
  notices.raise_size(write.file, write.former_size, write.end, write.last_byte);
  rising_[write.file].push_back(std::move(done));
  notifier_.send(Notifier::Line::pages, std::move(notices), [this, file = write.file] {
    auto risen = rising_.extract(file);
    for (Notifier::Done& answer : risen.mapped()) answer();
  });
}

void Coherence::when_sized(FileId file, Notifier::Done answer) {
  const auto rising = rising_.find(file);
  rising == rising_.end() ? answer() : rising->second.push_back(std::move(answer));
}

Stat Coherence::as_told(FileId file, Stat stat) {
  if (rising_.contains(file)) notifier_.deliver_now(Notices().drop_attributes(file));
  if (const auto former = former_sizes_.find(file); former != former_sizes_.end())
    stat.size = former->second;
  return stat;
}

void Coherence::withdraw(const Stale& stale) {
  withdrawal_ = Withdrawal{.names{stale.names.begin(), stale.names.end()},
                           .files{stale.files.begin(), stale.files.end()}};
  // So that the change is not shown before a size from before it has been raised.
  for (const auto& [file, answers] : rising_) withdrawal_->touched.insert(file);
  auto begin = [this, stale] { drop(stale, [this] { drop_touched(); }); };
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
  Notices notices;
  if (withdrawal_->rounds++ < kMaxRounds) {
    for (const FileId file : withdrawal_->files) {
      if (withdrawal_->touched.erase(file) != 0) notices.drop_file(file);
    }
  }
  if (notices.bytes().empty()) {
    is_showing_ = true;
    on_withdrawn_();
  } else {
    send_behind_gate(Notifier::Line::pages, std::move(notices), [this] { drop_touched(); });
  }
}

void Coherence::show(const Stale& stale) {
  const Withdrawal done = std::exchange(withdrawal_, std::nullopt).value_or(Withdrawal{});
  Notices files;
  for (const FileId file : stale.files) {
    former_sizes_.erase(file);
    if (rising_.contains(file)) drop_pages(file);  // Its last byte may be stale by now.
    if (!done.files.contains(file) || done.touched.contains(file)) files.drop_file(file);
  }
  std::vector<FileId> refreshed;
  for (const FileId file : stale.files) {
    if (const std::optional<std::uint64_t> size = size_of(file)) {
      files.refresh_file(file, *size);
      refreshed.push_back(file);
    }
  }
  // These entries would keep the kernel from forgetting a file that is removed.
  for (const FileId file : refreshed)
    files.drop_name(SideDoor::kDirectory, SideDoor::name_of(file));
  if (!files.bytes().empty()) send_behind_gate(Notifier::Line::sizes, std::move(files), [] {});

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
