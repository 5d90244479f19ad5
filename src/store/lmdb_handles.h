// Owners for LMDB's handles, and the names of the tables. Private to this folder.
#pragma once

#include <lmdb.h>

#include <array>
#include <memory>

#include "store/rows.h"

namespace patchfs::lmdb {

struct Close {
  void operator()(MDB_env* env) const { mdb_env_close(env); }
  void operator()(MDB_txn* txn) const { mdb_txn_abort(txn); }
  void operator()(MDB_cursor* cursor) const { mdb_cursor_close(cursor); }
};
using Env = std::unique_ptr<MDB_env, Close>;
using Txn = std::unique_ptr<MDB_txn, Close>;
using Cursor = std::unique_ptr<MDB_cursor, Close>;

// In the order of Table.
constexpr std::array kTableNames = {
    "meta", "record",      "overlay", "listed",   "readers", "queue",   "patches", "seals",
    "logs", "invitations", "chunks",  "segments", "garbage", "missing", "cache",   "history"};
static_assert(kTableNames.size() == kTableCount);

// Each of these returns LMDB's code.

inline int open_env(const char* path, unsigned flags, Env& env) {
  // Address space only: the file grows as it fills.
  constexpr std::size_t kMapBytes = std::size_t{1} << 40;
  MDB_env* handle = nullptr;
  if (const int rc = mdb_env_create(&handle)) return rc;
  env.reset(handle);
  if (const int rc = mdb_env_set_mapsize(handle, kMapBytes)) return rc;
  if (const int rc = mdb_env_set_maxdbs(handle, kTableCount)) return rc;
  return mdb_env_open(handle, path, flags | MDB_NOSUBDIR | MDB_NOTLS, 0600);
}

inline int begin(const Env& env, unsigned flags, Txn& txn) {
  MDB_txn* handle = nullptr;
  const int rc = mdb_txn_begin(env.get(), nullptr, flags, &handle);
  txn.reset(handle);
  return rc;
}

inline int open_cursor(const Txn& txn, MDB_dbi table, Cursor& cursor) {
  MDB_cursor* handle = nullptr;
  const int rc = mdb_cursor_open(txn.get(), table, &handle);
  cursor.reset(handle);
  return rc;
}

// LMDB does not write through the pointer.
inline MDB_val value_of(ByteView bytes) { return {bytes.size(), const_cast<char*>(bytes.data())}; }

inline ByteView view_of(const MDB_val& value) {
  return {static_cast<const char*>(value.mv_data), value.mv_size};
}

}  // namespace patchfs::lmdb
