#include "store/lmdb_probe.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "store/lmdb_handles.h"

namespace patchfs::lmdb {
namespace {

// A whole file may end early: LMDB does not write pages that one transaction both takes and frees.
bool has_lost_pages(const Env& env, const Txn& txn, std::uintmax_t file_bytes) {
  constexpr MDB_dbi kFreeList = 0;  // Each value is a count, then that many page numbers.
  MDB_envinfo info{};
  MDB_stat stat{};
  mdb_env_info(env.get(), &info);
  mdb_env_stat(env.get(), &stat);
  const std::size_t first_absent = file_bytes / stat.ms_psize;
  if (first_absent > info.me_last_pgno) return false;

  Cursor cursor;
  if (open_cursor(txn, kFreeList, cursor) != MDB_SUCCESS) return true;
  std::size_t absent_and_free = 0;
  MDB_val key{};
  MDB_val pages{};
  while (mdb_cursor_get(cursor.get(), &key, &pages, MDB_NEXT) == MDB_SUCCESS) {
    const auto word = [&](std::size_t index) {
      std::size_t number = 0;
      std::memcpy(&number, view_of(pages).data() + index * sizeof(number), sizeof(number));
      return number;
    };
    for (std::size_t i = 1; i <= word(0); ++i) absent_and_free += word(i) >= first_absent ? 1 : 0;
  }
  return first_absent + absent_and_free <= info.me_last_pgno;
}

bool probe(const char* path, std::uintmax_t file_bytes) {
  Env env;
  Txn txn;
  if (open_env(path, MDB_RDONLY | MDB_NOLOCK, env) != MDB_SUCCESS) return true;
  mdb_env_set_assert(env.get(), [](MDB_env*, const char*) { _exit(EXIT_FAILURE); });
  if (begin(env, MDB_RDONLY, txn) != MDB_SUCCESS) return true;
  if (has_lost_pages(env, txn, file_bytes)) return false;
  for (const char* name : kTableNames) {
    MDB_dbi table = 0;
    Cursor cursor;
    if (mdb_dbi_open(txn.get(), name, 0, &table) != MDB_SUCCESS) continue;
    if (open_cursor(txn, table, cursor) != MDB_SUCCESS) continue;
    for (const MDB_cursor_op end : {MDB_FIRST, MDB_LAST}) {
      MDB_val key{};
      MDB_val value{};
      const int rc = mdb_cursor_get(cursor.get(), &key, &value, end);
      if (rc != MDB_SUCCESS && rc != MDB_NOTFOUND) return false;
    }
  }
  return true;
}

}  // namespace

Result<bool> is_safe_to_open(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t file_bytes = std::filesystem::file_size(path, error);
  if (error) {
    return fail(static_cast<std::errc>(error.value()), "cannot open {}: {}", path.string(),
                error.message());
  }
  if (file_bytes == 0) return false;  // LMDB would make a new database in it.

  const pid_t child = fork();
  if (child < 0) return fail_errno("cannot start a process to check the database");
  if (child == 0) {
    for (const int fatal : {SIGBUS, SIGSEGV, SIGFPE, SIGABRT}) {
      std::signal(fatal, [](int) { _exit(EXIT_FAILURE); });
    }
    _exit(probe(path.c_str(), file_bytes) ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return fail_errno("cannot wait for the check of the database");
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS;
}

}  // namespace patchfs::lmdb
