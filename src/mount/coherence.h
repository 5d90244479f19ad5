// Keeps the kernel's caches from showing old data beside new.
#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "core/clock.h"
#include "mount/mappings.h"
#include "mount/notifier.h"
#include "volume/types.h"

namespace patchfs {

class Volume;

// The kernel may cache for long, because it is made to drop what other sites change *before* the
// change is shown. Dropping it afterwards is too late: a marker would appear beside old data. And
// the kernel ignores attributes that it asked for before a drop, so a reader could still meet the
// old size. The steps:
//
// 1. Answers stop being cacheable. The kernel drops the stale names and files. Earlier answers may
//    still be on their way into its caches: it ignores those for inodes that it has, and for new
//    inodes we fence the directories first.
// 2. Meanwhile it may have read pages or attributes of stale files again. The gate closes on all
//    requests but those that move pages, which a drop may wait for, and those files are dropped
//    again until none was touched. That ends, since each read(2) begins by asking for attributes.
//    Direct writes to those files wait too, and those that have begun are settled.
// 3. The change is shown. If something is left, such as the pages of a mapping that is in constant
//    use, that is dropped.
// 4. The kernel is made to take in the sizes of the stale regular files, and the gate opens. That
//    cannot be left to readers: if the next drop, or a local write, voids the answer that a read(2)
//    has asked for, it does not ask again but goes by the size that the kernel had before.
class Coherence {
 public:
  enum class Gate : std::uint8_t { open, pages_only, shut };
  static constexpr double kLeaseSeconds = 24 * 60 * 60;

  // `on_withdrawn` is called at the end of step 2.
  Coherence(Notifier& notifier, Volume& volume, const Clock& clock, Notifier::Done on_withdrawn)
      : notifier_(notifier),
        volume_(volume),
        clock_(clock),
        on_withdrawn_(std::move(on_withdrawn)) {}

  // Of each step of the node.
  void after_step(const std::optional<Stale>& shown, const std::optional<Stale>& withdraw);
  // Only step 1's drop, which is enough for a change that nothing else depends on.
  void drop(const Stale& stale, Notifier::Done done = [] {});
  [[nodiscard]] bool is_withdrawing() const { return withdrawal_.has_value(); }
  [[nodiscard]] Gate gate() const;
  // The gate may open sooner.
  [[nodiscard]] bool is_taken_in() const { return !is_showing_ && gated_batches_ == 0; }
  [[nodiscard]] Instant wake() const;

  // Call these for each answer. They say for how many seconds the kernel may keep it.
  double lease_name(FileId directory, ByteView name);
  double lease_attributes(FileId file, const Stat& stat);
  // The kernel moves an entry with its lease.
  void renamed(FileId directory, ByteView name);

  // Of handles that read and write. Ask before the handle is `opened`.
  [[nodiscard]] bool may_keep_pages(FileId file) const;
  void opened(FileId file);
  void closed(FileId file) { mappings_.closed(file); }
  // Call these for all that enters the page cache, and for all that is written back.
  void note_read(FileId file, std::uint64_t offset, const Pieces& pieces);
  void note_written(FileId file, std::uint64_t offset, ByteView bytes);
  // What is to be written of pages that the kernel writes back.
  [[nodiscard]] std::vector<Mappings::Store> stores_in(FileId file, std::uint64_t offset,
                                                       ByteView bytes) const;
  void drop_pages(FileId file);

  // A write that went past the page cache. Before it is answered:
  //
  // 1. Its pages are dropped, or the kernel would read the zeros that follow the former end.
  // 2. The kernel's size is raised by a notice. An answer must not bring the news: whoever gets it
  //    zeroes the last page from there on, however much later that is, and so over later appends.
  // 3. Its pages are dropped again. Writeback may have zeroed the last, or step 2 left it unread.
  //    Whoever reads such a page in may sleep on it, and go on with it once the file has grown.
  struct DirectWrite {
    FileId file{};
    std::uint64_t former_size = 0;
    std::uint64_t offset = 0;  // As the kernel has it.
    std::uint64_t end = 0;
    char last_byte = 0;
  };
  void settle(const DirectWrite& write, Notifier::Done done);
  // A size from before a change must not be raised after it is shown.
  [[nodiscard]] bool bars_direct_writes(FileId file) const;
  // While it is settled, an answer with the file's attributes must wait, or be voided.
  [[nodiscard]] bool is_rising(FileId file) const { return rising_.contains(file); }

 private:
  struct Withdrawal {
    absl::btree_set<Stale::Name> names;  // Dropped, and not cached since.
    std::vector<Stale::Name> renamed;    // Dropped, but a leased entry may have moved there.
    absl::flat_hash_set<FileId> files;
    absl::flat_hash_set<FileId> touched;  // Any that the kernel has read since it dropped them.
    absl::flat_hash_set<FileId> read;     // Any whose pages it has read at all.
    int rounds = 0;
    bool is_over = false;  // The node may be too busy to show the change at once.
  };

  void withdraw(const Stale& stale);
  void drop_touched();
  void note_sizes();
  void show(const Stale& stale);
  void send_behind_gate(Notifier::Line line, Notices notices, Notifier::Done done);
  // Nothing but for a regular file.
  std::optional<std::uint64_t> size_of(FileId file);
  Notices take_fences();

  Notifier& notifier_;
  Volume& volume_;
  const Clock& clock_;
  Notifier::Done on_withdrawn_;

  std::optional<Withdrawal> withdrawal_;
  absl::flat_hash_set<FileId> unfenced_;  // Directories with entries that may be under way.
  absl::flat_hash_map<FileId, std::uint64_t> rising_;  // With their former sizes.
  Mappings mappings_;
  int gated_batches_ = 0;
  Instant gate_deadline_;
  bool is_showing_ = false;  // From the end of step 2 until the node's next step.
};

}  // namespace patchfs
