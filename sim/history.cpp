#include "sim/history.h"

#include <algorithm>

#include "sim/fates.h"
#include "sim/rows.h"
#include "sim/violation.h"
#include "tree/apply.h"

namespace patchfs::sim {

bool reaches(const Progress& progress, const Progress& other) {
  return std::ranges::equal(progress, other, std::greater_equal{});
}

void History::issued(Host& host, const Patch& patch) {
  std::deque<Issued>& log = logs_[host.index()];
  if (patch.id.number != log.size() + 1 || !is_well_formed(patch)) {
    throw Violation("log", "{} issues a bad patch {} after its {}", host.name(), patch.id.number,
                    log.size());
  }
  Progress& shown = shown_[host.index()];
  bool is_latest = patch.stamp > checkpoint_stamp_;
  for (std::size_t author = 0; author < kMaxHosts; ++author) {
    is_latest &= shown[author] == 0 || logs_[author][shown[author] - 1].patch.stamp < patch.stamp;
  }
  if (!is_latest) {
    throw Violation("causality", "patch {} of {} is stamped before one that it had seen",
                    patch.id.number, host.name());
  }
  log.push_back({patch, host.index(), shown});
  shown[host.index()] = log.size();
  if (on_issue) on_issue(log.back());
}

Progress History::read_shown(const Host& host) const {
  Progress shown{};
  for (const Mark mark : host.inspect().shown()) {
    const Host& author = *std::ranges::find(hosts_, mark.node, &Host::id);
    if (mark.number > log_length(author)) {
      throw Violation("causality", "{} shows patch {} of {}, which has issued {}", host.name(),
                      mark.number, author.name(), log_length(author));
    }
    shown[author.index()] = mark.number;
  }
  return shown;
}

void History::stepped(Host& host) {
  if (!host.is_ready()) return;
  const Progress shown = read_shown(host);
  if (shown == shown_[host.index()]) return;
  if (!reaches(shown, shown_[host.index()])) {
    throw Violation("causality", "{} no longer shows a patch that it showed", host.name());
  }
  for (const Host& author : hosts_) {
    const std::uint64_t last = shown[author.index()];
    if (last != 0 && !reaches(shown, logs_[author.index()][last - 1].seen)) {
      throw Violation("causality", "{} shows patch {} of {} without all that its author had seen",
                      host.name(), last, author.name());
    }
  }
  shown_[host.index()] = shown;
}

void History::restarted(Host& host) {
  const std::size_t index = host.index();
  shown_[index] = {};
  const std::uint64_t kept = host.inspect().is_ready() ? read_shown(host)[index] : 0;
  for (const Host& other : hosts_) {
    if (other.is_ready() && shown(other)[index] > kept) {
      throw Violation("durability", "{} has lost its patch {}, which {} shows", host.name(),
                      kept + 1, other.name());
    }
  }
  logs_[index].resize(kept);
  if (host.inspect().is_ready()) shown_[index] = read_shown(host);
}

std::vector<Patch> History::cut_log(const Host& host, std::uint64_t end) {
  std::vector<Patch> unsent;
  for (std::deque<Issued>& log = logs_[host.index()]; log.size() > end; log.pop_back()) {
    unsent.push_back(std::move(log.back().patch));
  }
  return unsent;
}

std::vector<const History::Issued*> History::between(const Progress& after,
                                                     const Progress& through) const {
  std::vector<const Issued*> patches;
  for (std::size_t author = 0; author < kMaxHosts; ++author) {
    for (std::uint64_t at = after[author]; at < through[author]; ++at) {
      patches.push_back(&logs_[author][at]);
    }
  }
  std::ranges::sort(patches, {}, [](const Issued* issued) { return issued->patch.stamp; });
  return patches;
}

void History::check_fold(const Host& host) const {
  if (!reaches(shown(host), checkpoint_)) {
    throw Violation("durability", "{} has lost patches that had retired", host.name());
  }
  MemoryTree tree = folded_;
  for (const Issued* issued : between(checkpoint_, shown(host))) apply(issued->patch, tree);
  if (const auto difference = first_difference(host.inspect().tree(), tree)) {
    throw Violation("fold", "{} differs from the fold of its patches in {}", host.name(),
                    *difference);
  }
  visible_rows(tree);
  check_usage(tree, host.inspect().queue().usage());
}

MemoryTree History::fold_before(const Host& host, const Stamp& moment) const {
  MemoryTree tree;
  for (const Issued* issued : between({}, shown(host))) {
    if (issued->patch.stamp < moment) apply(issued->patch, tree);
  }
  return tree;
}

void History::checkpoint() {
  Progress all{};
  std::ranges::transform(logs_, all.begin(), [](const auto& log) { return log.size(); });
  const std::vector<const Issued*> recent = between(checkpoint_, all);
  for (const Issued* issued : recent) {
    apply(issued->patch, folded_);
    if (!std::holds_alternative<Collect>(issued->patch.change)) apply(issued->patch, uncollected_);
    checkpoint_stamp_ = issued->patch.stamp;
  }
  checkpoint_ = all;
  if (const auto difference = first_difference(visible_rows(folded_), visible_rows(uncollected_))) {
    throw Violation("collection", "without the Collect patches the tree differs in {}",
                    *difference);
  }
  check_names_last(between({}, all), uncollected_);
  check_winners_last(recent, uncollected_);
  check_deleted_stay_deleted(recent, uncollected_);
}

}  // namespace patchfs::sim
