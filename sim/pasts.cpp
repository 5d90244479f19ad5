#include "sim/pasts.h"

#include "sim/violation.h"

namespace patchfs::sim {
namespace {

class Comparison {
 public:
  Comparison(Host& host, const Stamp& moment, const View& fold)
      : host_(host), past_(host.inspect().queue(), moment), fold_(fold) {}

  void compare(Id id) {
    const auto inode = load<Inode>(fold_, id);
    require(inode == load<Inode>(past_, id), "an inode");
    compare_group(id, Kind::xattr);
    if (!inode.is_directory()) return compare_bytes(inode);
    require(load<Listing>(fold_, id) == load<Listing>(past_, id) &&
                load<Subdirectories>(fold_, id) == load<Subdirectories>(past_, id),
            "a directory");
    for (const auto& [key, value] : compare_group(id, Kind::entry)) {
      const auto link = load<Link>(fold_, key_part<Id>(value));
      require(link == load<Link>(past_, key_part<Id>(value)), "a link");
      compare(link.inode);
    }
  }

  [[nodiscard]] std::size_t gaps() const { return gaps_; }

 private:
  using Listing = patchfs::Listing;
  using Group = std::map<Bytes, Bytes>;

  void compare_bytes(const Inode& inode) {
    const auto version = load<Version>(fold_, inode.version);
    require(version == load<Version>(past_, inode.version), "a version");
    if (past_.gap_for(inode)) {
      ++gaps_;
      return;
    }
    if (version.size == 0) return;  // It may lie in a gap too, but no read reaches its map.
    for (const auto& [key, value] : compare_group(version.map, Kind::extent)) {
      for_each_chunk({key, value}, [&](const ChunkId& chunk) {
        require(host_.node().chunks().is_retained(chunk), "the chunks that it keeps");
      });
    }
  }

  Group compare_group(Id id, Kind kind) {
    const auto read = [&](const View& tree) {
      Group rows;
      scan_group(tree, id, kind, [&](Row row) { return rows.emplace(row.key, row.value).second; });
      return rows;
    };
    Group rows = read(fold_);
    require(rows == read(past_), fmt::format("the rows of kind {}", static_cast<int>(kind)));
    return rows;
  }

  void require(bool holds, std::string_view what) const {
    if (holds) return;
    throw Violation("past", "at {}, the state before {} differs from the fold of its patches in {}",
                    host_.name(), past_.moment().time_ns, what);
  }

  Host& host_;
  Past past_;
  const View& fold_;
  std::size_t gaps_ = 0;
};

}  // namespace

std::size_t check_moment(Host& host, const Stamp& moment, const History& history) {
  if (!is_readable(host.inspect().queue(), moment))
    throw Violation("past", "{} has lost a snapshot", host.name());
  const MemoryTree fold = history.fold_before(host, moment);
  Comparison comparison(host, moment, fold);
  comparison.compare(kRoot);
  return comparison.gaps();
}

std::vector<NamedSnapshot> Pasts::snapshots_at(Host& host) {
  std::vector<NamedSnapshot> snapshots;
  host.node().volume().snapshots().scan([&](const NamedSnapshot& snapshot) {
    snapshots.push_back(snapshot);
    return true;
  });
  return snapshots;
}

void Pasts::vary() {
  is_used_ = !random_.one_in(3);
  Host& founder = cluster_.hosts().front();
  if (is_used_)
    founder.node().set({.history_seconds = random_.one_of<std::uint64_t>({0, 2, 3600, 3600})});
}

void Pasts::check_any_cut(Host& host) {
  const Archive::Cuts& cuts = host.inspect().queue().archive().cuts();
  if (cuts.empty()) return;
  const auto [stamp, cut] = random_.pick(cuts);
  if (cut.is_dropped) return;
  const std::size_t gaps = check_moment(host, stamp, witness_.history);
  witness_.coverage.add(gaps == 0 ? Event::earlier_state : Event::yielded_state);
}

void Pasts::tick() {
  Host& host = cluster_.hosts()[random_.below(cluster_.hosts().size())];
  if (!is_used_ || !host.is_ready() || host.is_copy() || !random_.one_in(6)) return;
  if (!host.is_mounted() || random_.one_in(2)) return check_any_cut(host);

  const Snapshots& snapshots = host.node().volume().snapshots();
  const std::string name = random_.one_of({"daily", "weekly", "daily~2"});
  const std::optional<NamedSnapshot> known = snapshots.find(name);
  if (known && !random_.one_in(4)) {
    if (known->stamp > host.inspect().queue().state().record.settled)
      witness_.coverage.add(Event::unsettled_snapshot);
    check_moment(host, known->stamp, witness_.history);
  } else if (const Result<Snapshot> change =
                 known ? snapshots.deletion(name) : snapshots.creation(name)) {
    witness_.trace.add("{} {} the snapshot {}", host.name(), known ? "deletes" : "creates", name);
    host.node().issue(*change);
  }
}

void Pasts::wind_down(bool is_last) {
  Host& founder = cluster_.hosts().front();
  cluster_.sync();
  for (Host* host : cluster_.members()) check_any_cut(*host);
  if (founder.inspect().status().history_seconds > 0) founder.node().set({.history_seconds = 0});
  if (!is_last || random_.one_in(2)) return;
  for (const NamedSnapshot& snapshot : snapshots_at(founder))
    founder.node().issue({snapshot.sealed_name, snapshot.stamp});
}

void Pasts::judge(Host& host) {
  const std::vector<NamedSnapshot> snapshots = snapshots_at(cluster_.hosts().front());
  for (const NamedSnapshot& snapshot : snapshots) {
    witness_.coverage.add(Event::snapshot);
    check_moment(host, snapshot.stamp, witness_.history);
  }
  if (!snapshots.empty()) return;
  host.inspect().queue().archive().rows().scan(Table::history, {}, {}, [&](Row row) {
    if (key_part<ArchiveRow>(row.key) == ArchiveRow::pace) return true;
    throw Violation("collection", "{} keeps the row {} of history", host.name(), hex(row.key));
  });
}

}  // namespace patchfs::sim
