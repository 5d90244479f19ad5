#include "volume/bulletin.h"

#include "core/overloaded.h"

namespace patchfs {
namespace {

constexpr std::size_t kMaxWaitingEvents = 100'000;

bool is_within(ByteView path, ByteView top) {
  return top.empty() ||
         (path.starts_with(top) && (path.size() == top.size() || path[top.size()] == '/'));
}

}  // namespace

std::shared_ptr<Bulletin::Subscription> Bulletin::subscribe(Bytes path) {
  auto subscription = std::make_shared<Subscription>(Subscription{std::move(path)});
  std::erase_if(subscriptions_, [](const auto& each) { return each.expired(); });
  subscriptions_.push_back(subscription);
  queue_.set_witness([this](const Patch& patch) { note(patch); });
  return subscription;
}

Bytes Bulletin::path_of(Id link) const {
  Bytes path;
  for (std::size_t depth = 0; link != kRoot && depth < kMaxDepth; ++depth) {
    const auto moved = places_.find(link);
    const std::optional<Link> row =
        moved != places_.end() ? Link{.place = moved->second} : find<Link>(queue_.tree(), link);
    if (!row) break;
    path.insert(0, spelling_.name_of(link, *row) + (depth == 0 ? "" : "/"));
    link = row->place.directory;
  }
  return path;
}

Bytes Bulletin::path_of_file(Id inode) const {
  const auto file = load<Inode>(queue_.tree(), inode);
  const std::vector<Id> links = live_links(queue_.tree(), inode, file);
  return path_of(!links.empty() ? links.front() : file.removed ? file.removed : inode);
}

void Bulletin::note(const Patch& patch) {
  if (std::ranges::all_of(subscriptions_, &std::weak_ptr<Subscription>::expired)) return;
  const auto tell = [&](Deed deed, Bytes path, Bytes from = {}) {
    post({deed, std::move(path), std::move(from), {patch.stamp.node, patch.time}});
  };
  const auto name = [&](const Place& place) {
    places_[patch.id] = place;
    tell(Deed::created, path_of(patch.id));
  };
  const auto move = [&](const Move& each) {
    Bytes from = path_of(each.link);
    places_[each.link] = each.to;
    tell(Deed::renamed, path_of(each.link), std::move(from));
  };
  std::visit(
      Overloaded{[&](const Create& create) { name(create.place.value_or(Place{kRoot})); },
                 [&](const HardLink& link) { name(link.place); },
                 [&](const Write& write) { tell(Deed::written, path_of_file(write.inode)); },
                 [&](const Append& append) { tell(Deed::written, path_of_file(append.inode)); },

                 [&](const SetXattr& set) { tell(Deed::changed, path_of_file(set.inode)); },
                 [&](const Unlink& unlink) { tell(Deed::deleted, path_of(unlink.link)); },
                 [&](const Tidy& tidy) { tell(Deed::deleted, path_of(tidy.copy.link)); },
                 [&](const Rename& rename) {
                   move(rename.move);
                   if (rename.swap) move(*rename.swap);
                 },
                 [](const auto& /*other*/) {}},
      patch.change);
  if (const SetAttributes* set = attributes_of(patch))
    tell(Deed::changed, path_of_file(set->inode));
  if (patch.id.incarnation == queue_.incarnation()) places_.clear();
}

void Bulletin::note_shown(const std::vector<Id>& new_copies) {
  places_.clear();
  if (std::ranges::all_of(subscriptions_, &std::weak_ptr<Subscription>::expired))
    return queue_.set_witness({});
  for (const Id copy : new_copies)
    post({Deed::conflict, path_of(copy), {}, load<Link>(queue_.tree(), copy).tag.value_or(Tag{})});
}

void Bulletin::post(const Event& event) {
  for (const std::weak_ptr<Subscription>& each : subscriptions_) {
    const std::shared_ptr<Subscription> subscription = each.lock();
    if (!subscription) continue;
    auto& [path, events, has_lost] = *subscription;
    // A directory above it takes it along.
    const bool moves_it =
        event.deed == Deed::renamed &&
        (is_within(event.from, path) || is_within(path, event.from) || is_within(path, event.path));
    if (!is_within(event.path, path) && !moves_it) continue;
    const bool repeats = event.deed == Deed::written && !events.empty() &&
                         events.back().deed == event.deed && events.back().path == event.path &&
                         events.back().by.node == event.by.node;
    has_lost |= events.size() == kMaxWaitingEvents;
    if (!repeats && events.size() < kMaxWaitingEvents) events.push_back(event);
  }
}

}  // namespace patchfs
