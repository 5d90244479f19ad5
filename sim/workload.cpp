#include "sim/workload.h"

#include <algorithm>

namespace patchfs::sim {
namespace {

using Kind = Act::Kind;

constexpr std::size_t kMaxDepth = 3;
constexpr std::size_t kMaxHeld = 3;
constexpr std::size_t kCrowd = 10;
// Appends and writes past the end would otherwise make runs slow, and no more telling.
constexpr std::uint64_t kLargeFileBytes = 4000;
const NewFile kPlainFile{.mode = S_IFREG | kFileMode};

}  // namespace

Workload::Workload(Random& random, Witness& witness) : random_(random), witness_(witness) {
  names_ = {"f", "g.txt", "h"};
  if (random_.one_in(8)) names_[1] = std::string(kMaxNameBytes - 4, 'n') + ".txt";
  if (random_.one_in(8)) names_[2] = ".\xff\n";
  names_.resize(random_.one_of({1, 2, 2, 3, 3}));
  longest_payload_ = random_.one_of({0, 10, 40, 300});
}

void Workload::vary() {
  using W = Workload;
  static const std::vector<std::vector<Operation>> kMixes{
      {&W::put,    &W::save,      &W::vim,         &W::twin,         &W::poke,
       &W::append, &W::cut,       &W::punch,       &W::copy_range,   &W::read,
       &W::hold,   &W::use_held,  &W::unlink,      &W::rename,       &W::exchange,
       &W::link,   &W::mkdir,     &W::rmdir,       &W::make_special, &W::remove_tree,
       &W::move,   &W::set_xattr, &W::handle_copy, &W::blunder,      &W::set_attribute},
      {&W::put, &W::poke, &W::cut, &W::append, &W::append, &W::save, &W::unlink, &W::link,
       &W::rename, &W::hold, &W::use_held, &W::use_held, &W::handle_copy, &W::handle_copy},
      {&W::poke, &W::poke, &W::append, &W::append, &W::unlink, &W::handle_copy, &W::handle_copy,
       &W::hold, &W::use_held},
      {&W::poke, &W::append, &W::cut, &W::punch, &W::copy_range, &W::read, &W::put, &W::unlink,
       &W::hold, &W::use_held},
      {&W::twin, &W::twin, &W::twin, &W::twin, &W::unlink, &W::poke, &W::save, &W::handle_copy,
       &W::append, &W::hold, &W::use_held},
      {&W::link, &W::link, &W::unlink, &W::unlink, &W::unlink, &W::poke, &W::append, &W::rename,
       &W::put, &W::exchange, &W::set_attribute, &W::set_xattr},
      {&W::vim, &W::vim, &W::vim, &W::poke, &W::append, &W::save, &W::unlink, &W::rename, &W::link,
       &W::handle_copy, &W::hold, &W::use_held, &W::mkdir, &W::move, &W::remove_tree},
      {&W::mkdir, &W::mkdir, &W::mkdir, &W::move, &W::move, &W::move, &W::rmdir, &W::remove_tree,
       &W::put, &W::rename, &W::poke, &W::exchange, &W::set_attribute},
      {&W::mkdir, &W::mkdir, &W::move, &W::move, &W::move, &W::unlink, &W::rmdir},
  };
  mix_ = random_.pick(kMixes);
  mix_.push_back(random_.pick(kMixes.front()));
}

bool Workload::operate(User& user) {
  user_ = &user;
  wants_copy_ = false;
  if (random_.one_in(30)) kernel().forget(random_, random_.one_of({1, 3}));
  if (random_.one_in(40)) return user.fsync();
  if (!clutter_.empty() && random_.one_in(2) && clear_clutter()) return true;
  // Something to work on, and room for it when directories have taken every name.
  return (this->*random_.pick(mix_))() || (random_.one_in(2) && put()) ||
         (random_.one_in(8) && remove_tree());
}

std::string Workload::any_directory() {
  std::string directory;
  for (std::size_t depth = 1; depth < kMaxDepth && !random_.one_in(3); ++depth) {
    std::string below = join_path(directory, random_.pick(names_));
    const Result<Found> found = kernel().find(below);
    if (!found || !S_ISDIR(found->stat.mode)) break;
    directory = std::move(below);
  }
  return directory;
}

std::string Workload::any_path() {
  const std::string directory = any_directory();
  return join_path(directory, random_.pick(names_));
}

std::optional<std::string> Workload::existing(Want want) {
  const auto suits = [&](std::uint32_t mode) {
    return want == Want::anything ||
           (want == Want::regular ? S_ISREG(mode) : S_ISDIR(mode) == (want == Want::directory));
  };
  for (int tries = wants_copy_ || random_.one_in(8) ? 0 : 3; tries > 0; --tries) {
    std::string path = any_path();
    if (const Result<Found> found = kernel().find(path); found && suits(found->stat.mode)) {
      return path;
    }
  }
  // Only a listing finds copies, and what lies in them.
  for (std::string directory = any_directory();;) {
    const std::vector<Listed> all = kernel().list(directory).value();
    if (all.empty()) return std::nullopt;
    if (all.size() > kCrowd && clutter_.empty()) {
      for (const Listed& one : all) {
        if (is_copy(one.name)) clutter_.push_back(join_path(directory, one.name));
      }
    }
    const Listed* listed = &random_.pick(all);
    if (wants_copy_ && !is_copy(listed->name)) listed = &random_.pick(all);
    directory = join_path(directory, listed->name);
    if (suits(listed->type)) return directory;
    if (!S_ISDIR(listed->type)) return std::nullopt;
  }
}

// Unlike any other, so that the oracles can tell who wrote a file.
Bytes Workload::payload() {
  Bytes bytes = fmt::format("{}{}", user_->host().name().front(), ++payloads_);
  for (std::uint64_t left = random_.between(0, longest_payload_); left > 0; --left) {
    bytes += static_cast<char>('A' + random_.below(26));
  }
  return bytes + ';';
}

std::vector<Bytes> Workload::payloads() {
  std::vector<Bytes> parts(random_.one_of({1, 1, 2, 3}));
  std::ranges::generate(parts, [this] { return payload(); });
  return parts;
}

bool Workload::act(Kind kind, Path path, Path to, absl::FunctionRef<bool()> perform) {
  Act noted{kind,
            user_->host().index(),
            user_->shown(),
            kernel().find(path).value_or(Found{}).stat.number,
            std::string(path),
            std::string(to)};
  if (!perform()) return false;
  witness_.acts.push_back(std::move(noted));
  return true;
}

bool Workload::with_file(Path path, Edit change) {
  const std::optional<FileId> file = user_->open(path);
  if (!file) return false;
  const bool done = change(*file, kernel().stat(*file).value().size);
  user_->close(*file);
  return done;
}

bool Workload::edit(Kind kind, Edit change) {
  const std::optional<std::string> path = existing(Want::regular);
  return path && act(kind, *path, {}, [&] { return with_file(*path, change); });
}

bool Workload::put(const std::string& path, const std::vector<Bytes>& parts) {
  const bool exists = kernel().find(path).has_value();
  const auto fill = [&](FileId file, std::uint64_t /*size*/) {
    if (exists && !user_->truncate(file, 0)) return false;
    std::uint64_t end = 0;
    return std::ranges::all_of(parts, [&](const Bytes& part) {
      return user_->write(file, std::exchange(end, end + part.size()), part) &&
             (!random_.one_in(4) || user_->set_attributes(path, any_attributes()));
    });
  };
  return act(exists ? Kind::rewrite : Kind::create, path, {},
             [&] { return (exists || user_->create(path, kPlainFile)) && with_file(path, fill); });
}

bool Workload::save(const std::string& path, const std::vector<Bytes>& parts) {
  const std::string temporary = join_path(directory_of(path), "tmp");
  if (S_ISDIR(kernel().find(path).value_or(Found{}).stat.mode)) return false;
  return act(Kind::save, path, {},
             [&] { return put(temporary, parts) && user_->rename(temporary, path); });
}

bool Workload::put() {
  const std::string path = any_path();
  return put(path, payloads());
}

bool Workload::save() {
  const std::optional<std::string> path = wants_copy_ ? existing(Want::regular) : any_path();
  return path && save(*path, payloads());
}

bool Workload::vim() {
  const std::optional<std::string> path = existing(Want::regular);
  if (!path) return false;
  const std::string backup = join_path(directory_of(*path), "bak");
  return act(Kind::vim, *path, {}, [&] {
    return *path != backup && user_->rename(*path, backup) && put(*path, payloads()) &&
           user_->unlink(backup);
  });
}

bool Workload::twin() {
  const std::vector<Bytes> parts(random_.below(3), "same;");
  return random_.one_in(2) ? put(any_path(), parts) : save(any_path(), parts);
}

bool Workload::poke() {
  return edit(Kind::poke, [&](FileId file, std::uint64_t size) {
    const std::uint64_t beyond = random_.one_in(6) ? 40 : 0;
    std::uint64_t at = random_.between(0, std::min(size + beyond, kLargeFileBytes));
    return std::ranges::all_of(payloads(), [&](const Bytes& part) {
      if (random_.one_in(2)) at = random_.between(0, std::min(at + size, kLargeFileBytes));
      return user_->write(file, std::exchange(at, at + part.size()), part);
    });
  });
}

bool Workload::append() {
  return edit(Kind::append, [&](FileId file, std::uint64_t size) {
    const auto add = [&](const Bytes& part) { return user_->append(file, part); };
    return size < kLargeFileBytes && std::ranges::all_of(payloads(), add);
  });
}

bool Workload::cut() {
  return edit(Kind::truncate, [&](FileId file, std::uint64_t size) {
    return user_->truncate(file, random_.between(0, size + size / 4 + 1));
  });
}

bool Workload::punch() {
  return edit(Kind::poke, [&](FileId file, std::uint64_t size) {
    const std::uint64_t offset = random_.between(0, size);
    return user_->punch_hole(file, offset, random_.between(1, size + 1));
  });
}

bool Workload::copy_range() {
  const std::optional<std::string> source = existing(Want::regular);
  return source && with_file(*source, [&](FileId closing, std::uint64_t source_size) {
           const FileId from = random_.one_in(3) ? random_.pick(user_->open_files()) : closing;
           return edit(Kind::poke, [&](FileId to, std::uint64_t size) {
             const std::uint64_t offset = random_.between(0, source_size);
             const std::uint64_t length = random_.between(1, source_size + 1);
             // Linux refuses ranges of one file that overlap.
             const std::uint64_t at = from == to ? offset + length : random_.between(0, size + 3);
             return at < kLargeFileBytes && user_->copy_range(from, offset, to, at, length);
           });
         });
}

bool Workload::read() {
  const std::optional<std::string> path = existing(Want::regular);
  return path && with_file(*path, [&](FileId file, std::uint64_t size) {
           const std::uint64_t offset = random_.between(0, size + 1);
           return user_->read_part(file, offset, random_.between(1, size + 1));
         });
}

bool Workload::hold() {
  if (user_->open_files().size() >= kMaxHeld) user_->close(random_.pick(user_->open_files()));
  const std::optional<std::string> path = existing(Want::regular);
  return path && user_->open(*path);
}

bool Workload::use_held() {
  if (user_->open_files().empty()) return hold();
  const FileId file = random_.pick(user_->open_files());
  const Stat stat = kernel().stat(file).value();
  const Progress seen = user_->shown();
  const std::uint64_t at = random_.between(0, stat.size);
  bool done = false;
  switch (stat.size > kLargeFileBytes ? 1 : random_.below(8)) {
    case 0: return user_->read_part(file, at, stat.size);
    case 1: done = user_->truncate(file, at); break;
    case 2:
    case 3: done = user_->append(file, payload()); break;
    case 4: done = user_->write(file, stat.size, payload()); break;
    default: done = user_->write(file, at, payload());
  }
  if (done) witness_.acts.push_back({Kind::held_write, user_->host().index(), seen, stat.number});
  return done;
}

bool Workload::unlink() {
  const std::optional<std::string> path = existing(Want::not_directory);
  return path && act(Kind::unlink, *path, {}, [&] { return user_->unlink(*path); });
}

bool Workload::rename_existing(Want want) {
  const std::optional<std::string> from = existing(want);
  std::string to = any_path();
  // Into a sibling, which another site may be moving the other way.
  if (from && want == Want::directory && random_.one_in(2)) {
    to = join_path(join_path(directory_of(*from), random_.pick(names_)), name_of(to));
  }
  if (!from || is_under(to, *from)) return false;
  const RenameMode mode = random_.one_in(8) ? RenameMode::no_replace : RenameMode::replace;
  return act(Kind::rename, *from, to, [&] { return user_->rename(*from, to, mode); });
}

bool Workload::rename() { return rename_existing(Want::not_directory); }
bool Workload::move() { return rename_existing(Want::directory); }

bool Workload::exchange() {
  const std::optional<std::string> one = existing(Want::anything);
  const std::optional<std::string> other = existing(Want::anything);
  return one && other && one != other && user_->rename(*one, *other, RenameMode::exchange);
}

bool Workload::link() {
  const std::optional<std::string> from = existing(Want::not_directory);
  const std::string to = any_path();
  return from && act(Kind::link, *from, to, [&] { return user_->link(*from, to); });
}

bool Workload::make_special() {
  const NewFile file =
      random_.one_of<NewFile>({{.mode = S_IFLNK | ACCESSPERMS, .target = payload()},
                               {.mode = S_IFIFO | kFileMode, .uid = 7, .gid = 8},
                               {.mode = S_IFCHR | kFileMode, .device = 0x103}});
  return user_->create(any_path(), file);
}

bool Workload::mkdir() {
  const std::string path = any_path();
  return act(Kind::mkdir, path, {},
             [&] { return user_->create(path, {.mode = S_IFDIR | kDirectoryMode}); });
}

bool Workload::rmdir() {
  const std::optional<std::string> path = existing(Want::directory);
  return path && user_->remove_directory(*path);
}

bool Workload::remove_tree(const std::string& path) {
  const Result<std::vector<Listed>> all = kernel().list(path);
  const auto remove = [&](const Listed& listed) {
    const std::string below = join_path(path, listed.name);
    return S_ISDIR(listed.type) ? remove_tree(below) : user_->unlink(below);
  };
  return all && std::ranges::all_of(*all, remove) && user_->remove_directory(path);
}

bool Workload::remove_tree() {
  const std::optional<std::string> path = existing(Want::directory);
  return path && act(Kind::remove_tree, *path, {}, [&] { return remove_tree(*path); });
}

NewAttributes Workload::any_attributes() {
  const auto number = static_cast<std::uint32_t>(random_.below(ACCESSPERMS));
  const Time time{static_cast<std::int64_t>(random_.next()) / (1 << 28), number};
  return random_.one_of<NewAttributes>({{.permissions = number},
                                        {.uid = number, .gid = number + 1},
                                        {.atime = time, .mtime = time}});
}

bool Workload::set_attribute() {
  const std::optional<std::string> path = existing(Want::anything);
  const NewAttributes attributes = any_attributes();
  return path &&
         act(Kind::attribute, *path, {}, [&] { return user_->set_attributes(*path, attributes); });
}

bool Workload::set_xattr() {
  const std::optional<std::string> path = existing(Want::anything);
  const char* const name = random_.one_of({"user.a", "user.b"});
  const Bytes bytes = random_.one_in(4) ? Bytes() : payload();
  const auto value = random_.one_in(4) ? std::nullopt : std::optional<ByteView>(bytes);
  const XattrMode mode = random_.one_of({XattrMode::any, XattrMode::create, XattrMode::replace});
  return path && act(Kind::attribute, *path, {},
                     [&] { return user_->set_xattr(*path, name, value, mode); });
}

bool Workload::handle_copy() {
  using W = Workload;
  wants_copy_ = true;
  return (this->*random_.one_of<Operation>({&W::unlink, &W::unlink, &W::unlink, &W::rename,
                                            &W::rename, &W::link, &W::poke, &W::append, &W::save,
                                            &W::hold, &W::set_attribute, &W::remove_tree}))();
}

bool Workload::clear_clutter() {
  const std::string path = std::move(clutter_.back());
  clutter_.pop_back();
  const Result<Found> found = kernel().find(path);
  return found && (S_ISDIR(found->stat.mode) ? remove_tree(path) : user_->unlink(path));
}

// Calls made without looking first, which POSIX mostly refuses.
bool Workload::blunder() {
  const std::string one = any_path();
  const std::string other = random_.one_in(4) ? join_path(one, names_[0]) : any_path();
  switch (random_.below(6)) {
    case 0: return user_->unlink(other);
    case 1: return user_->remove_directory(other);
    case 2: return user_->link(one, other);
    case 3: return user_->create(other + (random_.one_in(4) ? Bytes(255, 'x') : ""), kPlainFile);
    case 4: return user_->rename(other, one, RenameMode::exchange);
    default: return user_->rename(one, other);
  }
}

}  // namespace patchfs::sim
