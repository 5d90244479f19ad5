#include "tests/fuzz/rig.h"

#include <set>

#include "sync/knock.h"
#include "volume/volume.h"

namespace patchfs::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxSteps = 10'000;
constexpr std::size_t kReadBytes = 1024;

void read_file(Volume& volume, const Found& found) {
  for (const std::uint64_t offset : {std::uint64_t{0}, found.stat.size / 2, found.stat.size - 1}) {
    const Result<Bytes> bytes = volume.read(found.file, offset, kReadBytes).map(&Pieces::joined);
    PATCHFS_ASSERT(!bytes || bytes->size() <= kReadBytes);
    std::ignore = volume.next_data(found.file, offset);
    std::ignore = volume.next_hole(found.file, offset);
  }
}

void edit_file(Volume& volume, const Found& found) {
  std::ignore = volume.write(found.file, 3, "written");
  std::ignore = volume.append(found.file, "appended");
  std::ignore = volume.copy_range(found.file, 0, found.file, 9, kReadBytes);
  std::ignore = volume.truncate(found.file, found.stat.size / 2);
}

void visit(Volume& volume, FileId directory, const Bytes& name, const Found& found, bool edit) {
  std::ignore = volume.read_link(found.file);
  for (const Bytes& xattr : volume.list_xattrs(found.file).value_or(std::vector<Bytes>{})) {
    std::ignore = volume.get_xattr(found.file, xattr);
  }
  const bool is_open = S_ISREG(found.stat.mode) && volume.open(found.file);
  if (is_open) read_file(volume, found);
  if (!edit) return;  // It stays open, as a user's might.

  if (found.stat.number % 2 == 0) {
    std::ignore = volume.rename(directory, name, kRootFile, "a", RenameMode::replace);
  } else if (!volume.unlink(directory, name)) {
    std::ignore = volume.remove_directory(directory, name);
  }
  if (!is_open) return;
  edit_file(volume, found);
  volume.close(found.file);
}

}  // namespace

const Identity& identity(std::size_t number) {
  static const std::array kIdentities{Identity({1}), Identity({2}), Identity({3}), Identity({4})};
  return kIdentities.at(number);
}

Member member(std::size_t number) {
  const std::string name = fmt::format("node{}", number);
  return {identity(number).signing_key(), identity(number).transport().public_key, name, name,
          "127.0.0.1:1"};
}

const VolumeKey& volume_key() {
  static const VolumeKey kKey({9});
  return kKey;
}

Rig::Rig(Disk disk) : disk_(std::move(disk)) { restart(); }

Rig::Rig(Role role) : Rig(disk_of(role)) {
  if (role == Role::newcomer) node_->join({volume_key().secret(), member(1), member(0)});
  settle();
  for (std::size_t peer = 1; peer < kMembers; ++peer) say(peer, {usual_report()});
  pass(100ms);
  for (std::size_t peer = 1; peer < kMembers; ++peer) say(peer, {usual_report()});
  pass(1s);
}

Rig::Disk Rig::disk_of(Role role) {
  static const Disk kFounded = found();
  return role == Role::founder ? kFounded : Disk{};
}

Rig::Disk Rig::found() {
  Rig rig{Disk{}};
  Node& node = rig.node();
  node.found(member(0), 0, 0);
  const auto invite = [&] { return node.invite(24h)->transport().public_key; };
  for (std::size_t peer = 1; peer < kMembers; ++peer) {
    rig.receive(invite(), knock(member(peer)));
    rig.say(peer, {Report{.stream = 1}});
  }
  rig.disk_.token_key = invite();

  Volume& volume = node.volume();
  const FileId directory = volume.create(kRootFile, "a", {S_IFDIR | 0755})->file;
  const FileId file = volume.create(directory, "b", {S_IFREG | 0644})->file;
  PATCHFS_ASSERT(volume.write(file, 0, Bytes(kReadBytes, 'x')).has_value());
  rig.pass(1s);
  PATCHFS_ASSERT(node.status().peers.size() == kMembers - 1);
  return rig.disk_;
}

void Rig::restart() {
  node_.reset();
  disk_.database.refresh();
  // The founding used the first seed.
  const std::uint64_t seed = disk_.token_key == PublicKey{} ? starts_++ : ++starts_;
  node_.emplace(
      Environment{identity(0), &volume_key(), clock_, disk_.database, disk_.segments, seed});
}

void Rig::settle() {
  for (int steps = 0; steps < kMaxSteps; ++steps) {
    const Effects effects = node_->step();
    for (const Frame& frame : effects.sends) note(frame);
    if (effects.withdraw) node_->withdrawn();
    if (effects.commit) node_->committed(effects.commit->run());
    if (!effects.commit && !effects.withdraw && effects.wake > clock_.now()) return;
  }
  assertion_failed("a node that comes to rest", __FILE__, __LINE__);
}

void Rig::pass(Duration time) {
  clock_.passed += time;
  node_->flush();
  settle();
}

void Rig::note(const Frame& sent) {
  PATCHFS_ASSERT(sent.bytes.size() <= kMaxFrameBytes);
  const Envelope envelope = from_frame(sent.bytes).value();
  sent_chunks += std::holds_alternative<Chunk>(envelope.body) ? 1 : 0;
  const auto* report = std::get_if<Report>(&envelope.body);
  for (std::size_t peer = 1; report != nullptr && peer < lines_.size(); ++peer) {
    if (sent.peer != identity(peer).transport().public_key) continue;
    if (lines_[peer].report.stream != report->stream) lines_[peer].streamed_bytes = 0;
    const Report last = std::exchange(lines_[peer].report, *report);
    incarnation_ = report->incarnation;
    if (!report->partial) continue;
    std::vector<LogReport>& logs = lines_[peer].report.logs = {};
    std::ranges::set_union(report->logs, last.logs, std::back_inserter(logs), {}, &LogReport::node,
                           &LogReport::node);
  }
}

Report Rig::usual_report() const {
  Report report{.stream = 1, .credit = kMiB, .hears = incarnation_};
  for (const Mark log : node_->shown()) {
    report.logs.push_back({.node = log.node, .held = log.number, .shown = log.number, .hops = 1});
  }
  return report;
}

std::string Rig::problem_with(std::size_t peer) const {
  return node_->status().peers.at(peer - 1).problem;
}

void Rig::receive(const PublicKey& from, Bytes frame) {
  node_->receive({from, Lane::urgent, std::move(frame)});
  settle();
}

void Rig::say(std::size_t peer, const Envelope& envelope) {
  receive(identity(peer).transport().public_key, to_frame(envelope));
}

void Rig::stream(std::size_t peer, Bytes bytes) {
  Line& line = lines_[peer];
  const auto offset = std::exchange(line.streamed_bytes, line.streamed_bytes + bytes.size());
  say(peer, {Piece{line.report.stream, 1, offset, std::move(bytes)}});
}

void Rig::stream_item(std::size_t peer, ByteView item) {
  stream(peer, make_key(static_cast<std::uint32_t>(item.size()), item));
}

void tour(Volume& volume, bool edit) {
  PATCHFS_ASSERT(S_ISDIR(volume.stat(kRootFile).value().mode));
  std::ignore = volume.conflicts();
  std::set<FileId> seen{kRootFile};
  for (std::vector<FileId> pending{kRootFile}; !pending.empty();) {
    const FileId directory = pending.back();
    pending.pop_back();
    std::vector<Bytes> names;
    const Result<void> listed = volume.list(directory, 2, [&](const Listed& entry) {
      PATCHFS_ASSERT(entry.name.size() <= kMaxNameBytes);
      names.push_back(entry.name);
      return true;
    });
    PATCHFS_ASSERT(listed || directory != kRootFile);
    for (const Bytes& name : names) {
      const Result<Found> found = volume.lookup(directory, name);
      if (!found || !seen.insert(found->file).second) continue;
      if (S_ISDIR(found->stat.mode)) pending.push_back(found->file);
      visit(volume, directory, name, *found, edit);
    }
  }
}

}  // namespace patchfs::fuzz
