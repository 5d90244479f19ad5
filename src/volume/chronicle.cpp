#include "volume/chronicle.h"

#include <algorithm>
#include <ranges>

namespace patchfs {
namespace {

constexpr std::size_t kSliceMoments = 100;

Tag tag_of(const Stamp& stamp) { return {stamp.node, time_of(stamp)}; }

}  // namespace

// Notes the keys that are read.
class Chronicle::Reading final : public View {
 public:
  explicit Reading(const View& tree) : tree_(tree) {}

  [[nodiscard]] std::optional<ByteView> get(ByteView key) const override {
    keys.emplace_back(key);
    return tree_.get(key);
  }
  void scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const override {
    tree_.scan(from, until, visit);
  }

  mutable std::vector<Bytes> keys;

 private:
  const View& tree_;
};

Chronicle::Chronicle(const Queue& queue, const VolumeKey& key, const Logs& logs, Bytes path)
    : queue_(queue),
      key_(key),
      logs_(logs),
      path_(std::move(path)),
      moments_{moment_after(queue, {}), present_moment(queue)} {}

bool Chronicle::advance() {
  for (std::size_t count = 0; count < kSliceMoments && !moments_.empty(); ++count)
    look(moments_.extract(moments_.begin()).value());
  return !moments_.empty();
}

void Chronicle::look(const Stamp& moment) {
  const Past past(queue_, moment);
  const Reading tree(past);
  std::optional<State> now;
  std::vector<Bytes> way;
  if (const std::optional<Id> link = Spelling(tree, key_, logs_).link_of(path_)) {
    way = tree.keys;
    State& state = now.emplace(*link, link == kRoot ? Link{kRoot} : load<Link>(past, *link));
    state.inode = load<Inode>(tree, state.link.inode);
    if (state.inode.is_directory()) state.listing = load<Listing>(tree, state.link.inode);
    state.version = load<Version>(past, state.inode.version);
  }
  for (const Bytes& key : tree.keys) {
    const auto [changes, is_new] = changes_.try_emplace(key);
    if (!is_new) continue;
    changes->second = past.changes_to(key);
    for (const Stamp& stamp : changes->second) moments_.insert(moment_after(queue_, stamp));
  }
  compare(now, past);
  last_moment_ = moment;
  last_ = std::move(now);
  last_keys_ = std::move(way);
}

std::optional<Tag> Chronicle::changer_of(ByteView key, const Stamp& until) const {
  const auto changes = changes_.find(Bytes(key));
  if (changes == changes_.end()) return std::nullopt;
  const auto stamp = std::ranges::lower_bound(changes->second, last_moment_);
  return stamp != changes->second.end() && *stamp < until ? std::optional(tag_of(*stamp))
                                                          : std::nullopt;
}

void Chronicle::compare(const std::optional<State>& now, const Past& tree) {
  if (!now && !last_) return;
  if (!now) {
    const Deed deed = is_live(tree, last_->link_id) ? Deed::moved_away : Deed::deleted;
    for (const Bytes& key : std::views::reverse(last_keys_)) {
      if (const std::optional<Tag> by = changer_of(key, tree.moment())) return add(deed, *by);
    }
    return;
  }
  const Id id = now->link.inode;
  const bool is_new = !last_ || last_->link.inode != id;
  if (is_new && now->link.stamp)
    add(last_ ? Deed::replaced : Deed::created, tag_of(now->link.stamp));
  const Version& version = now->version;
  if (is_new ? version.stamp > now->link.stamp || !version.appends.empty()
             : now->inode.version != last_->inode.version || version.size != last_->version.size) {
    add(Deed::written, version.appends.empty() ? tag_of(version.stamp) : version.writer);
  } else if (!is_new && (now->inode != last_->inode || now->listing != last_->listing)) {
    const Kind kind = now->inode != last_->inode ? Kind::inode : Kind::listing;
    if (const std::optional<Tag> by = changer_of(make_key(id, kind), tree.moment()))
      add(Deed::changed, *by);
  }
}

// A burst of like deeds counts as its last.
void Chronicle::add(Deed deed, const Tag& by) {
  if (!events_.empty() && events_.back().deed == deed && events_.back().by.node == by.node &&
      events_.back().by.time.seconds == by.time.seconds)
    events_.pop_back();
  events_.push_back({deed, by});
}

}  // namespace patchfs
