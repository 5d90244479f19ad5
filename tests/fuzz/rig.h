// A live node over memory stores, and other members whose every word is made up.
#pragma once

#include <map>

#include "chunks/memory_segments.h"
#include "node/node.h"
#include "store/memory_database.h"
#include "sync/wire.h"

namespace patchfs::fuzz {

// The node under test is number 0.
constexpr std::size_t kMembers = 3;
const Identity& identity(std::size_t number);
Member member(std::size_t number);
const VolumeKey& volume_key();

struct FakeClock final : Clock {
  [[nodiscard]] Instant now() const override { return Instant(std::chrono::hours(1) + passed); }
  [[nodiscard]] Time wall() const override {
    return {1'900'000'000 + passed.count() / std::nano::den, 0};
  }
  Duration passed{};
};

class Rig {
 public:
  // A founder has a few files, the other members and an unused token. A newcomer is about to copy
  // the record of member 1.
  enum class Role : std::uint8_t { founder, newcomer };
  explicit Rig(Role role = Role::founder);

  Node& node() { return *node_; }
  [[nodiscard]] const Clock& clock() const { return clock_; }
  [[nodiscard]] const PublicKey& token_key() const { return disk_.token_key; }

  // Steps and commits until the node has nothing to do at once. Aborts if that never comes.
  void settle();
  void pass(Duration time);
  void restart();

  // What a member in good standing would report, and what the node last reported to one.
  [[nodiscard]] Report usual_report() const;
  [[nodiscard]] const Report& report_to(std::size_t peer) { return lines_[peer].report; }
  [[nodiscard]] std::string problem_with(std::size_t peer) const;

  // These settle. The last two send the next piece of the member's stream.
  void receive(const PublicKey& from, Bytes frame);
  void say(std::size_t peer, const Envelope& envelope);
  void stream(std::size_t peer, Bytes bytes);
  void stream_item(std::size_t peer, ByteView item);

  std::size_t sent_chunks = 0;

 private:
  struct Disk {
    MemoryDatabase database;
    MemorySegments segments;
    PublicKey token_key{};
  };
  struct Line {
    Report report;
    std::uint64_t streamed_bytes = 0;
  };

  explicit Rig(Disk disk);
  static Disk found();
  static Disk disk_of(Role role);
  void note(const Frame& sent);

  Disk disk_;
  FakeClock clock_;
  std::uint64_t starts_ = 0;
  std::uint64_t incarnation_ = 0;
  std::optional<Node> node_;
  std::array<Line, kMembers + 1> lines_;  // One more may join.
};

// Lists and reads all that the volume shows. With `edit`, also changes, moves or removes it.
void tour(Volume& volume, bool edit);

}  // namespace patchfs::fuzz
