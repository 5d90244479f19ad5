// The overlay: what each queued patch wrote and read, indexed by key.
//
//   Table::overlay  key, stamp inverted -> 1 and the value, or 0 if the patch erased the key
//   Table::readers  key, stamp          -> 1 if the patch also wrote the key, else 0
//   Table::listed   key                 -> nothing; for an entry whose newest version is a value
//   Table::queue    stamp               -> Footprint
//
// A scan is noted as a read of its whole group.
#pragma once

#include <vector>

#include "queue/usage.h"
#include "store/buffer.h"
#include "tree/patch.h"
#include "tree/view.h"

namespace patchfs {

struct Footprint {
  std::uint64_t number = 0;
  std::uint64_t bytes = 0;
  std::vector<Bytes> reads;  // Both sorted.
  std::vector<Bytes> writes;
  bool is_about_history = false;
  PATCHFS_FIELDS(Footprint, number, bytes, reads, writes, is_about_history);
};

// The tree as the record and the patches earlier than `before` leave it: the newest such version of
// a key in the overlay, else the record's. A read never walks the queue.
class OverlaidTree final : public View {
 public:
  // No patch through `settled`, which may advance, is in the overlay.
  OverlaidTree(const Rows& rows, const Stamp& settled, const Stamp& before = kEndOfTime)
      : rows_(rows), settled_(settled), before_(before) {}

  [[nodiscard]] std::optional<ByteView> get(ByteView key) const override;
  void scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const override;

 private:
  const Rows& rows_;
  const Stamp& settled_;
  Stamp before_;
};

// Applies a patch at its place in the queue, over what it did there `before`, if anything. Calls
// `changed` with each key for which that makes a difference. `usage` is for a patch at the end.
void overlay_patch(Buffer& rows, const Stamp& settled, const Patch& patch, std::uint64_t weight,
                   const std::optional<Footprint>& before,
                   absl::FunctionRef<void(ByteView)> changed, Usage* usage = nullptr);

// Takes the earliest queued patch out of the overlay, and hands over what it wrote.
void lift_patch(Buffer& rows, const Stamp& stamp, const Footprint& footprint,
                absl::FunctionRef<void(ByteView key, std::optional<Bytes> value)> wrote);

// What a scan reads in place of `key`. Empty if no scan meets it.
Bytes group_of(ByteView key);

// Visits the patches after `stamp` that read `key`, up to the first that also wrote it. Returns the
// stamp of that one, or kEndOfTime.
Stamp for_each_reader(const Rows& rows, ByteView key, const Stamp& stamp,
                      absl::FunctionRef<void(const Stamp&)> visit);

// Visits the queued patches that write `key`, the latest first.
void for_each_writer(const Rows& rows, ByteView key, absl::FunctionRef<void(const Stamp&)> visit);

// Visits, once each, the keys whose versions `writes` changes.
void for_each_overlaid_key(const WriteSet& writes, absl::FunctionRef<void(ByteView)> visit);

}  // namespace patchfs
