// The keys and values of a tree, wherever they are kept.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/functional/function_ref.h>

#include <optional>

#include "store/rows.h"

namespace patchfs {

// No key is a prefix of another. What a read returns dies at the next write.
class View {
 public:
  virtual ~View() = default;

  [[nodiscard]] virtual std::optional<ByteView> get(ByteView key) const = 0;

  // Visits the rows with from <= key < until in order, while `visit` returns true. An empty
  // `until` is no bound. A range that starts within a group of keys must end there. `visit` must
  // not write.
  virtual void scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const = 0;
};

// All that `apply` knows of the world. Its scans each stay within one group of keys.
class Transaction : public View {
 public:
  virtual void put(Bytes key, Bytes value) = 0;
  virtual void erase(Bytes key) = 0;
};

// Folding sorted patches over one of these is the definition of the filesystem.
class MemoryTree final : public Transaction {
 public:
  [[nodiscard]] std::optional<ByteView> get(ByteView key) const override;
  void scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const override;
  void put(Bytes key, Bytes value) override;
  void erase(Bytes key) override;

 private:
  absl::btree_map<Bytes, Bytes, std::less<>> rows_;
};

}  // namespace patchfs
