#include "store/lmdb_database.h"

#include <fcntl.h>
#include <sys/stat.h>
#define XXH_INLINE_ALL  // Several times as fast as the shared library.
#include <xxhash.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "core/descriptor.h"
#include "store/lmdb_handles.h"
#include "store/lmdb_probe.h"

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

// LMDB has no checksums, so each value ends with these. The key has its own, so that it can be
// checked without reading a long value.
struct Sums {
  std::uint32_t key = 0;
  std::uint32_t value = 0;
};

std::uint32_t sum_of(ByteView bytes) {
  return static_cast<std::uint32_t>(XXH3_64bits(bytes.data(), bytes.size()));
}

int put_row(const lmdb::Cursor& cursor, Row row, unsigned flags) {
  MDB_val key = value_of(row.key);
  MDB_val space{row.value.size() + sizeof(Sums), nullptr};
  if (const int rc = mdb_cursor_put(cursor.get(), &key, &space, flags | MDB_RESERVE)) return rc;
  const Sums sums{sum_of(row.key), sum_of(row.value)};
  auto* const bytes = static_cast<char*>(space.mv_data);
  std::memcpy(bytes + row.value.copy(bytes, row.value.size()), &sums, sizeof sums);
  return MDB_SUCCESS;
}

int write_changes(const lmdb::Txn& txn, MDB_dbi table, const WriteSet::Changes& changes) {
  lmdb::Cursor cursor;
  if (const int rc = lmdb::open_cursor(txn, table, cursor)) return rc;
  MDB_val key{};
  MDB_val value{};
  const int found = mdb_cursor_get(cursor.get(), &key, &value, MDB_LAST);
  if (found != MDB_SUCCESS && found != MDB_NOTFOUND) return found;
  const Bytes last_key(found == MDB_SUCCESS ? view_of(key) : ByteView());

  for (const auto& [changed_key, new_value] : changes) {
    const bool past_end = changed_key > last_key;
    key = value_of(changed_key);
    int rc = MDB_SUCCESS;
    if (new_value) {
      // Appending fills each page, where an insertion would split it in half.
      rc = put_row(cursor, {changed_key, *new_value}, past_end ? MDB_APPEND : 0);
    } else if (!past_end) {
      rc = mdb_cursor_get(cursor.get(), &key, &value, MDB_SET);
      if (rc == MDB_NOTFOUND) continue;
      if (rc == MDB_SUCCESS) rc = mdb_cursor_del(cursor.get(), 0);
    }
    if (rc != MDB_SUCCESS) return rc;
  }
  return MDB_SUCCESS;
}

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
    const std::optional<Row> row = seek(table, key, [&](ByteView found) { return found == key; });
    if (!row) return std::nullopt;
    return row->value;
  }

  [[nodiscard]] std::optional<Row> first(Table table, ByteView from,
                                         ByteView until) const override {
    return seek(table, from, [&](ByteView found) { return until.empty() || found < until; });
  }

  [[nodiscard]] Result<void> commit(std::initializer_list<const WriteSet*> sets) override {
    constexpr std::string_view kVerb = "write";
    const InsideLmdb inside;
    lmdb::Txn txn;
    PATCHFS_TRY(check(lmdb::begin(env_, 0, txn), kVerb));
    for (const WriteSet* set : sets) {
      for (std::size_t table = 0; table < kTableCount; ++table) {
        if (set->tables[table].empty()) continue;
        PATCHFS_TRY(check(write_changes(txn, tables_[table], set->tables[table]), kVerb));
      }
    }
    // LMDB frees the handle even when the commit fails.
    const int rc = mdb_txn_commit(txn.release());
    // It reports a short write as EIO, which is how a disk usually fills.
    return check(rc == EIO && free_bytes() < kMiB ? ENOSPC : rc, kVerb);
  }

  void refresh() override {
    mdb_txn_reset(reader_.get());
    check_read(mdb_txn_renew(reader_.get()));
    for (const lmdb::Cursor& cursor : cursors_) {
      check_read(mdb_cursor_renew(reader_.get(), cursor.get()));
    }
    shrink_if_due();
  }

  [[nodiscard]] std::uint64_t spare_bytes() const override { return measure().spare_bytes; }

 private:
  struct Size {
    std::uint64_t used_bytes = 0;
    std::uint64_t spare_bytes = 0;
  };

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

    const InsideLmdb inside;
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
    // LMDB aborts when it trips over a damaged page. The remedy comes first.
    mdb_env_set_assert(env_.get(), [](MDB_env* env, const char* cause) {
      const char* path = "";
      mdb_env_get_path(env, &path);
      std::fprintf(stderr, "%s\n", damage(path, cause).what.c_str());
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
    // Only a commit, even of a reader, keeps the tables' handles.
    return check(mdb_txn_commit(txn.release()), "open");
  }

  Result<void> start_reading() {
    PATCHFS_TRY(check(lmdb::begin(env_, MDB_RDONLY, reader_), "read"));
    for (std::size_t table = 0; table < kTableCount; ++table) {
      PATCHFS_TRY(check(lmdb::open_cursor(reader_, tables_[table], cursors_[table]), "read"));
    }
    return {};
  }

  void expect_whole(bool is_whole) const {
    if (!is_whole) throw StoreDamaged(damage(path_, "a row fails its checksum").what);
  }

  // A row whose key is checked, and the checksum that its value should have.
  struct Visited {
    Row row;
    std::uint32_t value_sum = 0;
  };

  // A cursor looks in its current page first, which makes scans and nearby reads cheap.
  [[nodiscard]] std::optional<Visited> move(Table table, MDB_cursor_op how,
                                            ByteView target = {}) const {
    MDB_val key = value_of(target);
    MDB_val value{};
    const int rc = mdb_cursor_get(cursors_[index_of(table)].get(), &key, &value, how);
    if (rc == MDB_NOTFOUND) return std::nullopt;
    check_read(rc);
    Sums sums;
    expect_whole(value.mv_size >= sizeof sums);
    const Row row{view_of(key), view_of(value).substr(0, value.mv_size - sizeof sums)};
    std::memcpy(&sums, row.value.data() + row.value.size(), sizeof sums);
    expect_whole(sums.key == sum_of(row.key));
    return Visited{row, sums.value};
  }

  // The first row from `target` on, if its key is wanted.
  template <class Test>
  [[nodiscard]] std::optional<Row> seek(Table table, ByteView target, Test is_wanted) const {
    const InsideLmdb inside;
    const auto found = move(table, target.empty() ? MDB_FIRST : MDB_SET_RANGE, target);
    // A damaged key misleads the search, and a row that is missed reads as a hole or a deleted
    // file. Nothing was missed if two whole, adjacent keys enclose the target.
    if (!target.empty() && (!found || found->row.key != target)) {
      const auto before = move(table, found ? MDB_PREV : MDB_LAST);
      expect_whole((!before || before->row.key < target) && (!found || target < found->row.key));
    }
    if (!found || !is_wanted(found->row.key)) return std::nullopt;
    expect_whole(found->value_sum == sum_of(found->row.value));
    return found->row;
  }

  std::filesystem::path path_;
  lmdb::Env env_;
  std::array<MDB_dbi, kTableCount> tables_{};
  lmdb::Txn reader_;
  std::array<lmdb::Cursor, kTableCount> cursors_;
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
