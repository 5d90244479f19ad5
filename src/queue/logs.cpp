#include "queue/logs.h"

#include "tree/extents.h"

namespace patchfs {
namespace {

Bytes signed_text(NodeId node, std::uint64_t last, const Digest& chain) {
  return make_key(ByteView("patchfs batch"), node, last, chain);
}

// A keyless server speaks of itself, and passes on what a recovery key has signed.
bool may_issue(const Member& author, const Change& change) {
  const auto* member = std::get_if<Member>(&change);
  return !author.keyless || std::holds_alternative<Acknowledge>(change) ||
         (member != nullptr && (member->id() == author.id() || member->warrant));
}

}  // namespace

std::uint64_t weight_of(const Patch& patch, ByteView encoded) {
  return encoded.size() + total_length(extents_of(patch));
}

Logs::Logs(Buffer& rows, ChunkStore& chunks, const Identity& identity, const QueueTuning& tuning)
    : rows_(rows), chunks_(chunks), identity_(identity), tuning_(tuning) {
  rows_.scan(Table::logs, {}, {}, [&](Row row) {
    logs_.emplace(key_part<NodeId>(row.key), decode_stored<Log>(row.value));
    return true;
  });
}

const Log* Logs::find(NodeId node) const {
  const auto log = logs_.find(node);
  return log == logs_.end() ? nullptr : &log->second;
}

std::string Logs::name_of(NodeId node) const {
  const Log* log = find(node);
  return log == nullptr ? "a member" : log->member.name;
}

Log& Logs::edit(NodeId node) {
  edited_.insert(node);
  return logs_.at(node);
}

void Logs::set(Log log) {
  const NodeId node = log.member.id();
  rows_.put(Table::logs, make_key(node), encode(log));
  logs_[node] = std::move(log);
  ++roster_changes_;
}

NodeId Logs::heir_of(NodeId node) const {
  const Log* log = find(node);
  return log == nullptr || !log->removal ? node : first_server(node);
}

NodeId Logs::first_server(NodeId but) const {
  for (const auto& [node, log] : logs_) {
    if (log.is_server() && !log.member.keyless && node != but) return node;
  }
  return but;
}

void Logs::hold(NodeId node, const Patch& patch, Bytes encoded) {
  Log& log = edit(node);
  log.held = patch.id.number;
  log.held_stamp = patch.stamp;
  rows_.put(Table::patches, make_key(node, log.held), std::move(encoded));
  for (const Extent& extent : extents_of(patch)) {
    if (extent.chunk) chunks_.retain(*extent.chunk);
  }
}

std::uint64_t Logs::append(const Patch& patch) {
  Log& log = edit(self());
  Bytes bytes = encode(patch);
  PATCHFS_ASSERT(patch.id.number == log.held + 1 && bytes.size() <= kMaxPatchBytes);
  const std::uint64_t weight = weight_of(patch, bytes);
  if (!open_) open_ = {.seal = {.first = patch.id.number, .previous = log.chain}};
  open_->bytes += bytes.size();
  open_->data_bytes += weight - bytes.size();
  log.chain = chain(log.chain, bytes);
  hold(self(), patch, std::move(bytes));
  if (open_->bytes >= tuning_.batch_bytes || open_->data_bytes >= tuning_.batch_data_bytes) seal();
  return weight;
}

void Logs::seal() {
  if (!open_) return;
  const Log& log = own();
  open_->seal.signature = identity_.sign(signed_text(self(), log.held, log.chain));
  open_->seal.last_stamp = log.held_stamp;
  rows_.put(Table::seals, make_key(self(), log.held), encode(open_->seal));
  open_.reset();
}

Result<void> Logs::accept(const Batch& batch, const Stamp& settled) {
  const Log* log = find(batch.node);
  if (log != nullptr && log->is_over()) return {};
  if (log == nullptr || batch.node == self() || batch.patches.empty() ||
      batch.first > log->held + 1) {
    return fail(std::errc::invalid_argument, "it sent a batch out of turn");
  }
  if (batch.last() <= log->held) return {};

  Digest end = batch.previous;
  for (const Bytes& bytes : batch.patches) end = chain(end, bytes);
  if (!is_signed_by(log->member.signing_key, signed_text(batch.node, batch.last(), end),
                    batch.signature)) {
    return fail(std::errc::bad_message, "it sent a batch with a wrong signature");
  }
  if (batch.first != log->held + 1 || batch.previous != log->chain) {
    return fail(std::errc::bad_message, "the log of {} has two branches\n{}", log->member.name,
                kBranchRemedy);
  }

  std::vector<Patch> patches;
  Stamp last_stamp = log->held_stamp;
  for (const Bytes& bytes : batch.patches) {
    const std::uint64_t number = batch.first + patches.size();
    std::optional<Patch> patch =
        bytes.size() <= kMaxPatchBytes ? decode<Patch>(bytes) : std::nullopt;
    if (!patch || !is_well_formed(*patch) || patch->id.number != number ||
        patch->stamp.node != batch.node || patch->stamp <= last_stamp) {
      return fail(std::errc::bad_message, "patch {} of {} is malformed", number, log->member.name);
    }
    if (!may_issue(log->member, patch->change)) {
      return fail(std::errc::bad_message, "{} has no key, and tried to change the volume",
                  log->member.name);
    }
    // A newcomer's first batch may begin with patches that are already in its record.
    if (number > log->retired && patch->stamp <= settled) {
      return fail(std::errc::bad_message, "{} broke a promise, as a restored backup may\n{}",
                  log->member.name, kBranchRemedy);
    }
    last_stamp = patch->stamp;
    patches.push_back(*std::move(patch));
  }

  for (std::size_t i = 0; i < patches.size(); ++i) hold(batch.node, patches[i], batch.patches[i]);
  edit(batch.node).chain = end;
  rows_.put(Table::seals, make_key(batch.node, batch.last()),
            encode(Seal{batch.first, batch.previous, batch.signature, last_stamp}));
  return {};
}

ByteView Logs::encoded(NodeId node, std::uint64_t number) const {
  const std::optional<ByteView> bytes = rows_.get(Table::patches, make_key(node, number));
  if (!bytes) throw StoreDamaged("a patch is missing from its log");
  return *bytes;
}

Patch Logs::patch(NodeId node, std::uint64_t number) const {
  return decode_stored<Patch>(encoded(node, number));
}

std::optional<std::pair<std::uint64_t, Seal>> Logs::seal_of(NodeId node,
                                                            std::uint64_t number) const {
  const std::optional<Row> row =
      rows_.first(Table::seals, make_key(node, number), make_key(node, UINT64_MAX));
  if (!row) return std::nullopt;
  return {{key_part<std::uint64_t>(row->key, sizeof node), decode_stored<Seal>(row->value)}};
}

std::optional<Batch> Logs::batch(NodeId node, std::uint64_t number) const {
  const auto found = seal_of(node, number);
  if (!found) return std::nullopt;
  const auto& [last, seal] = *found;
  Batch batch{node, seal.first, seal.previous, seal.signature};
  for (std::uint64_t n = seal.first; n <= last; ++n) batch.patches.emplace_back(encoded(node, n));
  return batch;
}

// The last end of a batch that is no later than `number`, and the chain there.
std::pair<std::uint64_t, Digest> Logs::boundary(NodeId node, std::uint64_t number) const {
  const Log& log = logs_.at(node);
  if (const auto next = seal_of(node, number + 1)) {
    return {next->second.first - 1, next->second.previous};
  }
  if (node == self() && open_) return {open_->seal.first - 1, open_->seal.previous};
  return {log.held, log.chain};
}

bool Logs::agrees(NodeId node, std::uint64_t number, std::uint64_t chain) const {
  const Log& log = logs_.at(node);
  if (number < log.dropped || number > log.held) return number < log.dropped;
  const auto [end, own_chain] = boundary(node, number);
  return end == number && brief(own_chain) == chain;
}

// It learns of members and removals that came after its own admission from their patches, as
// everyone does. If it took them from us, and we died, no one else might ever hear of them.
std::vector<Log> Logs::after_record(NodeId newcomer) const {
  const Stamp& admitted = logs_.at(newcomer).noted;
  std::vector<Log> logs;
  for (const auto& [node, log] : logs_) {
    if (log.noted > admitted || (log.noted == admitted && node != newcomer)) continue;
    Log& copy = logs.emplace_back(log);
    std::tie(copy.held, copy.chain) = boundary(node, log.retired);
    if (log.is_past()) copy.held = log.retired;
    copy.dropped = copy.held;
    copy.held_stamp = {};
    copy.shown = log.retired;
    copy.floor = log.retired_stamp;
    if (log.removal && log.removal->noted >= admitted) copy.removal.reset();
  }
  return logs;
}

void Logs::drop_batch(NodeId node, std::uint64_t last) {
  Log& log = edit(node);
  for (std::uint64_t number = log.dropped + 1; number <= last; ++number) {
    const Patch old = patch(node, number);
    for (const Extent& extent : extents_of(old)) {
      if (extent.chunk) chunks_.release(*extent.chunk);
    }
    rows_.erase(Table::patches, make_key(node, number));
  }
  rows_.erase(Table::seals, make_key(node, last));
  log.dropped = last;
  log.passed = std::min(last, log.retired);
}

bool Logs::drop(const Stamp& horizon) {
  std::size_t dropped = 0;
  for (const auto& [node, log] : logs_) {
    // What is held beyond a log's end goes with its last patch.
    const bool is_done = log.is_past() && log.retired_stamp <= horizon;
    while (log.dropped < (is_done ? log.held : log.retired) && dropped < tuning_.slice_patches) {
      const auto next = seal_of(node, log.dropped + 1);
      if (!next) break;
      if (!is_done && (next->second.last_stamp > horizon || next->first > log.retired)) break;
      dropped += next->first - log.dropped;
      drop_batch(node, next->first);
    }
  }
  return dropped > 0;
}

void Logs::save() {
  seal();
  for (const NodeId node : std::exchange(edited_, {})) {
    rows_.put(Table::logs, make_key(node), encode(logs_.at(node)));
  }
}

}  // namespace patchfs
