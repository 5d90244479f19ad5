#include "mount/coherence.h"

#include <sys/stat.h>

#include "volume/volume.h"

namespace patchfs {
namespace {

constexpr double kLeaseSeconds = 24 * 60 * 60;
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
  return gated_drops_ > 0 && clock_.now() < gate_deadline_ ? Gate::pages_only : Gate::open;
}

Instant Coherence::wake() const {
  return gate() == Gate::pages_only ? gate_deadline_ : Instant::max();
}

double Coherence::lease_name(FileId directory, ByteView name) {
  if (withdrawal_) return 0;
  unfenced_.insert(directory);
  if (unfenced_.size() > kMaxUnfenced) notifier_.send(Notifier::Line::general, take_fences());
  return may_name_copy(name) ? 0 : kLeaseSeconds;
}

double Coherence::lease_attributes(FileId file, const Stat& stat) {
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

bool Coherence::take_cached_pages(FileId file) {
  return std::exchange(open_.at(file).cached_pages, false);
}

void Coherence::drop_pages(FileId file, Notifier::Done done) {
  Notices notices;
  notices.drop_file(file);
  notifier_.send(Notifier::Line::pages, std::move(notices), std::move(done));
}

void Coherence::withdraw(const Stale& stale) {
  withdrawal_ = Withdrawal{.names{stale.names.begin(), stale.names.end()},
                           .files{stale.files.begin(), stale.files.end()}};
  drop(stale, [this] { drop_touched(); });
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
    drop_behind_gate(std::move(notices), [this] { drop_touched(); });
  }
}

void Coherence::show(const Stale& stale) {
  const Withdrawal done = std::exchange(withdrawal_, std::nullopt).value_or(Withdrawal{});
  Notices files;
  for (const FileId file : stale.files) {
    if (!done.files.contains(file) || done.touched.contains(file)) files.drop_file(file);
  }
  if (!files.bytes().empty()) drop_behind_gate(std::move(files), [] {});

  Notices names;
  for (const Stale::Name& name : stale.names) names.drop_name(name.directory, name.name);
  for (const Stale::Name& name : done.renamed) names.drop_name(name.directory, name.name);
  if (!names.bytes().empty()) notifier_.send(Notifier::Line::general, std::move(names));
}

void Coherence::drop_behind_gate(Notices files, Notifier::Done done) {
  ++gated_drops_;
  gate_deadline_ = clock_.now() + kMaxGateTime;
  notifier_.send(Notifier::Line::pages, std::move(files), [this, then = std::move(done)]() mutable {
    --gated_drops_;
    then();
  });
}

Notices Coherence::take_fences() {
  Notices notices;
  for (const FileId directory : unfenced_) notices.fence(directory);
  unfenced_.clear();
  return notices;
}

}  // namespace patchfs
