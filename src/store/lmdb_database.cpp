#include "store/lmdb_database.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "core/descriptor.h"
#include "store/lmdb_handles.h"
#include "store/lmdb_probe.h"
#include "store/lmdb_table.h"

namespace patchfs {
namespace {

using lmdb::value_of;
using lmdb::view_of;

Error damage(const std::filesystem::path& path, std::string_view cause) {
  return {std::errc::io_error, fmt::format("the database {} is damaged: {}\n"
                                           "Run `sitectl rejoin DIR TOKEN` with a token from "
                                           "another node. If there is none, restore a backup.",
                                           path.string(), cause)};
}

thread_local volatile std::sig_atomic_t inside_lmdb = 0;

struct InsideLmdb {
  InsideLmdb() { inside_lmdb = inside_lmdb + 1; }
  ~InsideLmdb() { inside_lmdb = inside_lmdb - 1; }
};

// The end of each table's chain. This row lies in the page that lists the tables, which every
// commit writes anyway.
using LastKeys = std::array<lmdb::Sum, kTableCount>;
constexpr ByteView kLastKeysRow = "last keys";

Result<void> sync_parent(const std::filesystem::path& path) {
  const std::filesystem::path parent = path.has_parent_path() ? path.parent_path() : ".";
  const Descriptor directory(::open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory || fsync(directory.get()) != 0)
    return fail_errno("cannot sync " + parent.string());
  return {};
}

class LmdbDatabase final : public Database {
 public:
  explicit LmdbDatabase(std::filesystem::path path) : path_(std::move(path)) {}

  Result<void> create() {
    lmdb::Txn txn;
    PATCHFS_TRY(open_file(0, txn));
    PATCHFS_TRY(open_tables(std::move(txn), MDB_CREATE));
    WriteSet format;
    format.set(Table::meta, Bytes(kFormatKey), make_key(kStoreFormat));
    PATCHFS_TRY(commit({&format}));
    return start_reading();
  }

  Result<void> open() {
    unlink(copy_path().c_str());  // A crash may have left one.
    const InsideLmdb inside;
    lmdb::Txn txn;
    PATCHFS_TRY(open_file(MDB_RDONLY, txn));
    PATCHFS_TRY(check_format(txn));  // First, since another format may have other tables.
    PATCHFS_TRY(open_tables(std::move(txn), 0));
    return start_reading();
  }

  [[nodiscard]] std::optional<ByteView> get(Table table, ByteView key) const override {
    if (key.empty()) return std::nullopt;
    const InsideLmdb inside;
    return reading(table).get(key);
  }

  [[nodiscard]] std::optional<Row> first(Table table, ByteView from,
                                         ByteView until) const override {
    const InsideLmdb inside;
    return reading(table).first(from, until);
  }

  [[nodiscard]] Result<void> commit(std::initializer_list<const WriteSet*> sets) override {
    constexpr std::string_view kVerb = "write";
    const InsideLmdb inside;
    lmdb::Txn txn;
    PATCHFS_TRY(check(lmdb::begin(env_, 0, txn), kVerb));
    LastKeys last_keys{};
    PATCHFS_TRY(check(load(txn, last_keys), kVerb));
    for (const WriteSet* set : sets) PATCHFS_TRY(check(write(txn, *set, last_keys), kVerb));
    PATCHFS_TRY(check(save(txn, last_keys), kVerb));
    // LMDB frees the handle even when the commit fails.
    const int rc = mdb_txn_commit(txn.release());
    // It reports a short write as EIO, which is how a disk usually fills.
    return check(rc == EIO && free_bytes() < kMiB ? ENOSPC : rc, kVerb);
  }

  void refresh() override {
    const InsideLmdb inside;
    mdb_txn_reset(reader_.get());
    check_read(mdb_txn_renew(reader_.get()));
    check_read(load(reader_, last_keys_));
    for (const lmdb::Cursor& cursor : cursors_) {
      check_read(mdb_cursor_renew(reader_.get(), cursor.get()));
    }
    shrink_if_due();
  }

  [[nodiscard]] std::uint64_t spare_bytes() const override { return measure().spare_bytes; }

  bool read_past_gaps(absl::FunctionRef<void()> read) override {
    bool met_gap = false;
    met_gap_ = &met_gap;
    const absl::Cleanup restore = [this] { met_gap_ = nullptr; };
    read();
    return met_gap;
  }

 private:
  struct Size {
    std::uint64_t used_bytes = 0;
    std::uint64_t spare_bytes = 0;
  };

  [[nodiscard]] lmdb::CheckedTable reading(Table table) const {
    return {cursors_[index_of(table)], table, last_keys_[index_of(table)], met_gap_};
  }

  // These three return LMDB's code.

  int write(const lmdb::Txn& txn, const WriteSet& set, LastKeys& last_keys) const {
    for (std::size_t index = 0; index < kTableCount; ++index) {
      if (set.tables[index].empty()) continue;
      lmdb::Cursor cursor;
      if (const int rc = lmdb::open_cursor(txn, tables_[index], cursor)) return rc;
      lmdb::CheckedTable table(cursor, static_cast<Table>(index), last_keys[index]);
      if (const int rc = table.write(set.tables[index])) return rc;
      last_keys[index] = table.last_key();
    }
    return MDB_SUCCESS;
  }

  int load(const lmdb::Txn& txn, LastKeys& last_keys) const {
    MDB_val key = value_of(kLastKeysRow);
    MDB_val value{};
    if (const int rc = mdb_get(txn.get(), list_of_tables_, &key, &value)) return rc;
    if (value.mv_size != sizeof last_keys) return MDB_CORRUPTED;
    std::memcpy(last_keys.data(), value.mv_data, sizeof last_keys);
    return MDB_SUCCESS;
  }

  int save(const lmdb::Txn& txn, LastKeys last_keys) const {
    MDB_val key = value_of(kLastKeysRow);
    MDB_val value{sizeof last_keys, last_keys.data()};
    return mdb_put(txn.get(), list_of_tables_, &key, &value, 0);
  }

  [[nodiscard]] Size measure() const {
    MDB_envinfo info{};
    MDB_stat stat{};
    check_read(mdb_env_info(env_.get(), &info));
    std::uint64_t used = 0;
    for (const MDB_dbi table : tables_) {
      check_read(mdb_stat(reader_.get(), table, &stat));
      used += stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages;
    }
    return {used * stat.ms_psize, (std::max(info.me_last_pgno, used) - used) * stat.ms_psize};
  }

  [[nodiscard]] std::uint64_t free_bytes() const {
    std::error_code error;
    const std::filesystem::space_info space = std::filesystem::space(path_, error);
    return error ? 0 : space.available;
  }

  [[nodiscard]] std::string copy_path() const { return path_.string() + "-copy"; }

  // LMDB's file never shrinks, so a long queue could leave a disk full for good. Copying the rows
  // to a new file holds everything up, and is done only if that at least doubles the free space.
  void shrink_if_due() {
    const auto [used_bytes, spare_bytes] = measure();
    if (!may_shrink_ || spare_bytes < std::max(2 * used_bytes, 4 * kMiB)) return;
    if (const std::uint64_t room = free_bytes(); room > spare_bytes || room < 2 * used_bytes)
      return;

    const std::string path = copy_path();
    const Descriptor old(::open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    const Descriptor copy(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (!copy || mdb_env_copyfd2(env_.get(), copy.get(), MDB_CP_COMPACT) != MDB_SUCCESS ||
        fsync(copy.get()) != 0 || rename(path.c_str(), path_.c_str()) != 0) {
      unlink(path.c_str());
      may_shrink_ = false;
      return;
    }
    cursors_ = {};
    reader_.reset();
    env_.reset();
    // Both files hold the last commit, but no later one may go to a file that could lose its name.
    const Result<void> opened = sync_parent(path_).and_then([&] { return open(); });
    if (!opened) {
      throw StoreDamaged(opened.error().what + "\nCheck the disk, then restart the daemon.");
    }
    // A child process that has inherited the old file would keep its space.
    struct stat status{};
    if (fstat(old.get(), &status) == 0 && status.st_nlink == 0)
      std::ignore = ftruncate(old.get(), 0);
  }

  [[nodiscard]] Result<void> check(int rc, std::string_view verb) const {
    if (rc == MDB_SUCCESS) return {};
    const std::string cause =
        fmt::format("cannot {} {}: {}", verb, path_.string(), mdb_strerror(rc));
    switch (rc) {
      case ENOSPC:
      case EDQUOT:
        return fail(std::errc::no_space_on_device, "{}\nFree some space on that disk.", cause);
      case MDB_MAP_FULL: return fail(std::errc::no_space_on_device, "{}", cause);
      case MDB_TXN_FULL: return fail(std::errc::not_enough_memory, "{}", cause);
      case MDB_PANIC:
        return fail(std::errc::io_error, "{}\nCheck the disk, then restart the daemon.", cause);
      default:
        // LMDB's own codes are negative.
        return fail(rc > 0 ? Error{static_cast<std::errc>(rc), cause}
                           : damage(path_, mdb_strerror(rc)));
    }
  }

  void check_read(int rc) const {
    if (rc != MDB_SUCCESS) throw StoreDamaged(check(rc, "read").error().what);
  }

  Result<void> open_file(unsigned txn_flags, lmdb::Txn& txn) {
    PATCHFS_TRY(check(lmdb::open_env(path_.c_str(), 0, env_), "open"));
    // LMDB would abort when it trips over a damaged page.
    mdb_env_set_assert(env_.get(), [](MDB_env* env, const char* cause) {
      const char* path = "";
      mdb_env_get_path(env, &path);
      std::fprintf(stderr, "%s\n", damage(path, cause).what.c_str());
      _exit(EXIT_FAILURE);
    });
    return check(lmdb::begin(env_, txn_flags, txn), "open");
  }

  [[nodiscard]] Result<void> check_format(const lmdb::Txn& txn) const {
    MDB_dbi meta = 0;
    MDB_val key = value_of(kFormatKey);
    MDB_val value{};
    if (mdb_dbi_open(txn.get(), lmdb::kTableNames[index_of(Table::meta)], 0, &meta) != 0 ||
        mdb_get(txn.get(), meta, &key, &value) != 0 || value.mv_size < sizeof(kStoreFormat)) {
      return fail(damage(path_, "it states no format"));
    }
    const auto format = key_part<std::uint32_t>(view_of(value));
    if (format == kStoreFormat) return {};
    return fail(std::errc::not_supported,
                "the database {} has format version {}, and this PatchFS reads only version {}\n"
                "Run the version of PatchFS that wrote it. Nothing was changed.",
                path_.string(), format, kStoreFormat);
  }

  Result<void> open_tables(lmdb::Txn txn, unsigned flags) {
    for (std::size_t table = 0; table < kTableCount; ++table) {
      const int rc = mdb_dbi_open(txn.get(), lmdb::kTableNames[table], flags, &tables_[table]);
      PATCHFS_TRY(check(rc, "open"));
    }
    PATCHFS_TRY(check(mdb_dbi_open(txn.get(), nullptr, 0, &list_of_tables_), "open"));
    if (flags == MDB_CREATE) PATCHFS_TRY(check(save(txn, {}), "write"));
    // Only a commit, even of a reader, keeps the tables' handles.
    return check(mdb_txn_commit(txn.release()), "open");
  }

  Result<void> start_reading() {
    PATCHFS_TRY(check(lmdb::begin(env_, MDB_RDONLY, reader_), "read"));
    for (std::size_t table = 0; table < kTableCount; ++table) {
      PATCHFS_TRY(check(lmdb::open_cursor(reader_, tables_[table], cursors_[table]), "read"));
    }
    return check(load(reader_, last_keys_), "read");
  }

  std::filesystem::path path_;
  lmdb::Env env_;
  std::array<MDB_dbi, kTableCount> tables_{};
  MDB_dbi list_of_tables_ = 0;
  lmdb::Txn reader_;
  LastKeys last_keys_{};  // As the reader sees them.
  std::array<lmdb::Cursor, kTableCount> cursors_;
  bool* met_gap_ = nullptr;  // While reads go past gaps.
  bool may_shrink_ = true;
};

}  // namespace

bool is_inside_lmdb() { return inside_lmdb != 0; }

Result<std::unique_ptr<Database>> create_lmdb(const std::filesystem::path& path) {
  if (!Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) {
    return fail_errno("cannot create " + path.string());
  }
  auto database = std::make_unique<LmdbDatabase>(path);
  const Result<void> made = database->create().and_then([&] { return sync_parent(path); });
  if (made) return database;
  unlink(path.c_str());
  unlink((path.string() + "-lock").c_str());
  return fail(made.error());
}

Result<std::unique_ptr<Database>> open_lmdb(const std::filesystem::path& path) {
  const Result<bool> safe = lmdb::is_safe_to_open(path);
  PATCHFS_TRY(safe);
  if (!*safe) return fail(damage(path, "it is cut short or overwritten"));
  auto database = std::make_unique<LmdbDatabase>(path);
  PATCHFS_TRY(database->open());
  return database;
}

}  // namespace patchfs
