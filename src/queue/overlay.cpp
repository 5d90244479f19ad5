#include "queue/overlay.h"

#include <algorithm>

#include "tree/apply.h"
#include "tree/state.h"

namespace patchfs {
namespace {

constexpr ByteView kYes = "\1";
constexpr ByteView kNo{"\0", 1};

Stamp inverted(const Stamp& stamp) {
  return {~stamp.epoch, ~stamp.time_ns, NodeId{~static_cast<std::uint64_t>(stamp.node)}};
}

// Newest first, so that one seek finds the version that a reader wants.
Bytes version_key(ByteView key, const Stamp& stamp) {
  Bytes bytes;
  bytes.reserve(key.size() + Stamp::kBytes + 1);
  put(bytes, key);
  put(bytes, inverted(stamp));
  return bytes;
}

ByteView without_stamp(ByteView key) { return key.substr(0, key.size() - Stamp::kBytes); }

std::optional<ByteView> value_of(ByteView version) {
  if (!version.starts_with(kYes)) return std::nullopt;
  return version.substr(kYes.size());
}

// Sets the top bit of the kind, so that it is no prefix of a key.
Bytes group_marker(ByteView key) {
  Bytes group(key.substr(0, kGroupBytes));
  group.back() |= '\x80';
  return group;
}

// Listings go by an index, or they would walk over every name that the queue has made and removed.
bool is_listed(ByteView key) {
  return key.size() >= kGroupBytes &&
         (kind_of(key) == Kind::entry || kind_of(key) == Kind::conflict);
}

void relist(Buffer& rows, const Stamp& settled, const Bytes& key) {
  if (!is_listed(key)) return;
  const std::optional<Row> newest = rows.first(Table::overlay, key, version_key(key, settled));
  newest&& value_of(newest->value) ? rows.put(Table::listed, key, {})
                                   : rows.erase(Table::listed, key);
}

// One patch's transaction, which notes what the patch reads.
class Recorder final : public Transaction {
 public:
  explicit Recorder(const View& before) : before_(before) {}

  [[nodiscard]] std::optional<ByteView> get(ByteView key) const override {
    if (const auto own = writes.find(key); own != writes.end()) return value_of(own->second);
    auto read = reads.find(key);
    if (read == reads.end()) read = reads.emplace(key, before_.get(key)).first;
    return read->second;
  }

  void scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const override {
    reads.try_emplace(group_marker(from));
    auto own = writes.lower_bound(from);
    bool more = true;
    const auto visit_own_before = [&](ByteView key) {
      for (; more && own != writes.end() && own->first < key; ++own) {
        if (const auto value = value_of(own->second)) more = visit({own->first, *value});
      }
    };
    before_.scan(from, until, [&](Row row) {
      visit_own_before(row.key);
      if (more && (own == writes.end() || own->first != row.key)) more = visit(row);
      return more;
    });
    visit_own_before(until);
  }

  void put(Bytes key, Bytes value) override {
    writes.insert_or_assign(std::move(key), std::move(value.insert(0, kYes)));
  }
  void erase(Bytes key) override { writes.insert_or_assign(std::move(key), kNo); }

  // Nothing below changes while a patch is applied, so what was read once stays valid.
  mutable absl::btree_map<Bytes, std::optional<ByteView>, std::less<>> reads;
  absl::btree_map<Bytes, Bytes, std::less<>> writes;  // As the overlay holds them.

 private:
  const View& before_;
};

}  // namespace

std::optional<ByteView> OverlaidTree::get(ByteView key) const {
  Bytes from = version_key(key, before_);
  from.push_back('\0');
  if (const auto version = rows_.first(Table::overlay, from, version_key(key, settled_))) {
    return value_of(version->value);
  }
  return rows_.get(Table::record, key);
}

void OverlaidTree::scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const {
  const bool by_index = before_ == kEndOfTime && is_listed(from);
  bool more = true;
  const auto visit_key = [&](ByteView key) {
    if (const std::optional<ByteView> value = get(key)) more = visit({key, *value});
    return more;
  };
  for (Bytes next(from); more;) {
    const auto overlaid = rows_.first(by_index ? Table::listed : Table::overlay, next, until);
    const ByteView key = !overlaid  ? until
                         : by_index ? overlaid->key
                                    : without_stamp(overlaid->key);
    // The index does not say which of the record's rows the overlay has erased.
    rows_.scan(Table::record, next, key,
               [&](Row row) { return by_index ? visit_key(row.key) : (more = visit(row)); });
    if (!overlaid || !more) return;
    visit_key(key);
    next = end_of_prefix(key);
  }
}

void overlay_patch(Buffer& rows, const Stamp& settled, const Patch& patch, std::uint64_t weight,
                   const std::optional<Footprint>& before,
                   absl::FunctionRef<void(ByteView)> changed, Usage* usage) {
  const Stamp& stamp = patch.stamp;
  const OverlaidTree earlier(rows, settled, stamp);
  Recorder recorder(earlier);
  apply(patch, recorder);
  for (const auto& [key, version] : recorder.writes) {
    if (usage == nullptr || kind_of(key) != Kind::inode) continue;
    const auto read = recorder.reads.find(key);
    usage->replace(read != recorder.reads.end() ? read->second : earlier.get(key),
                   value_of(version));
  }

  const auto put_if_different = [&](Table table, Bytes key, Bytes value) {
    if (before && rows.get(table, key) == value) return false;
    rows.put(table, std::move(key), std::move(value));
    return true;
  };
  Footprint footprint{.number = patch.id.number,
                      .bytes = weight,
                      .is_about_history = std::holds_alternative<Collect>(patch.change) ||
                                          std::holds_alternative<Snapshot>(patch.change) ||
                                          std::holds_alternative<Forget>(patch.change)};
  for (const auto& [key, unused] : recorder.reads) {
    const ByteView wrote = recorder.writes.contains(key) ? kYes : kNo;
    put_if_different(Table::readers, make_key(key, stamp), Bytes(wrote));
    footprint.reads.push_back(key);
  }
  for (auto& [key, version] : recorder.writes) {
    if (put_if_different(Table::overlay, version_key(key, stamp), std::move(version))) changed(key);
    relist(rows, settled, key);
    footprint.writes.push_back(key);
  }
  if (footprint == before) return;
  rows.put(Table::queue, make_key(stamp), encode(footprint));
  if (!before) return;
  for (const Bytes& key : before->reads) {
    if (!recorder.reads.contains(key)) rows.erase(Table::readers, make_key(key, stamp));
  }
  for (const Bytes& key : before->writes) {
    if (recorder.writes.contains(key)) continue;
    rows.erase(Table::overlay, version_key(key, stamp));
    relist(rows, settled, key);
    changed(key);
  }
}

void lift_patch(Buffer& rows, const Stamp& stamp, const Footprint& footprint,
                absl::FunctionRef<void(ByteView key, std::optional<Bytes> value)> wrote) {
  for (const Bytes& key : footprint.reads) rows.erase(Table::readers, make_key(key, stamp));
  for (const Bytes& key : footprint.writes) {
    Bytes at = version_key(key, stamp);
    const std::optional<ByteView> version = rows.get(Table::overlay, at);
    if (!version) throw StoreDamaged("a queued patch is missing from the overlay");
    wrote(key, std::optional<Bytes>(value_of(*version)));
    rows.erase(Table::overlay, std::move(at));
    relist(rows, stamp, key);
  }
  rows.erase(Table::queue, make_key(stamp));
}

Bytes group_of(ByteView key) { return key.size() > kGroupBytes ? group_marker(key) : Bytes(); }

Stamp for_each_reader(const Rows& rows, ByteView key, const Stamp& stamp,
                      absl::FunctionRef<void(const Stamp&)> visit) {
  Stamp end = kEndOfTime;
  rows.scan(Table::readers, just_after(make_key(key, stamp)), make_key(key, end), [&](Row row) {
    const auto reader = key_part<Stamp>(row.key, key.size());
    visit(reader);
    if (row.value == kYes) end = reader;
    return row.value != kYes;
  });
  return end;
}

void for_each_writer(const Rows& rows, ByteView key, absl::FunctionRef<void(const Stamp&)> visit) {
  rows.scan(Table::overlay, key, end_of_prefix(key), [&](Row row) {
    visit(inverted(key_part<Stamp>(row.key, key.size())));
    return true;
  });
}

void for_each_overlaid_key(const WriteSet& writes, absl::FunctionRef<void(ByteView)> visit) {
  ByteView previous;
  for (const auto& [key, version] : writes.tables[static_cast<std::size_t>(Table::overlay)]) {
    if (without_stamp(key) != previous) visit(previous = without_stamp(key));
  }
}

}  // namespace patchfs
