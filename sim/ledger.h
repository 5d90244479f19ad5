// The oracles for bytes: none are destroyed unseen, and no file is a blend. They know only what
// users read and wrote, and how much of each log their node showed at the time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "sim/history.h"
#include "sim/listing.h"
#include "sim/trace.h"

namespace patchfs::sim {

class Ledger {
 public:
  explicit Ledger(Trace& trace) : trace_(trace) {}

  // Who made a call, and what that node showed just before it.
  struct Author {
    std::size_t host = 0;
    Progress seen{};
  };

  // Each follows a call that succeeded, and its line in the trace.
  void created(const Author& author, ByteView bytes);
  void replaced(const Author& author, ByteView seen, ByteView bytes);
  void appended(const Author& author, ByteView seen, ByteView record);
  void deleted(const Author& author, ByteView seen);
  // What a long series of consecutive writes had left at some byte. Others may see it.
  void passed_through(const Author& author, ByteView bytes);

  // What is appended must be made by this, so that it can be told from all other bytes.
  Bytes make_record(ByteView payload);

  // The host's calls so far are all in the first `patches` of its log.
  void flushed(std::size_t host, std::uint64_t patches);
  // They must survive whatever happens.
  void acknowledged(std::size_t host);
  // A crash has left this many.
  void crashed(std::size_t host, std::uint64_t patches);

  // The host is out of the volume, which took this many of its patches.
  void cast_out(std::size_t host, std::uint64_t patches);
  // A rejoin has brought in the rest, so that is owed again.
  void salvaged(std::size_t host) { is_salvaged_[host] = true; }
  // Whether such a host wrote these bytes, or appended to them, without the volume hearing of it.
  [[nodiscard]] bool is_unsent(ByteView bytes) const;

  // The bytes are what one user's write left, and then whole appends on that, in a causal order.
  void check_not_blend(ByteView bytes, std::string_view where) const;
  // Some users have deleted or replaced all of these bytes.
  void check_given_up(ByteView bytes, std::string_view where) const;
  // A node that shows `shown` lists all that those patches wrote and no one knowingly replaced.
  void check_nothing_lost(const Listing& listing, const Progress& shown) const;

 private:
  using Records = std::vector<std::uint32_t>;

  // Bytes are read as a stem and all the whole records that follow it.
  struct Parsed {
    ByteView stem;
    Records records;
  };

  // What one call did to the files of one stem.
  struct Deed {
    enum class Kind : std::uint8_t { write, append, destroy };
    Kind kind{};
    Author author;
    Records records;  // Of the bytes that it left, or for `destroy`, saw.
    std::size_t line = 0;
    // Writes are joined, so which patch carries it is known only within bounds.
    std::optional<std::uint64_t> last_patch;
    bool is_owed = true;  // False if a crash may have taken it.
    bool is_lost = false;
    bool is_unsent = false;  // Only a rejoin can carry it, so no number of a patch says who saw it.

    [[nodiscard]] std::uint64_t first_patch() const { return author.seen[author.host] + 1; }
    [[nodiscard]] bool is_in(const Records& others) const;
  };

  struct Record {
    Bytes bytes;
    const Deed* deed = nullptr;
  };

  [[nodiscard]] Parsed parse(ByteView bytes) const;
  Deed& add(Deed::Kind kind, const Author& author, ByteView bytes);
  [[nodiscard]] bool follows_from(const Deed& write, const Parsed& file) const;
  static bool is_excused(const Deed& deed, const std::vector<Deed*>& kin, const Progress& shown);

  Trace& trace_;
  std::deque<Deed> deeds_;
  std::map<Bytes, std::vector<Deed*>, std::less<>> by_stem_;
  std::vector<Record> records_;
  std::array<std::vector<Deed*>, kMaxHosts> unacknowledged_;
  std::array<bool, kMaxHosts> is_salvaged_{};
};

}  // namespace patchfs::sim
