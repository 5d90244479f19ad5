#include "daemon/key_file.h"

#include "core/files.h"
#include "crypto/hash.h"

namespace patchfs {
namespace {

constexpr ByteView kMagic = "PatchFS key\n";
constexpr std::uint32_t kKeyFormat = 1;
constexpr std::size_t kHeaderBytes = kMagic.size() + sizeof(kKeyFormat);

Bytes contents(const Secret& secret) {
  Bytes bytes = make_key(kMagic, kKeyFormat, secret);
  put(bytes, checksum(bytes));
  return bytes;
}

}  // namespace

Result<void> write_key_file(const std::filesystem::path& path, const Secret& secret) {
  return write_new_file(path, contents(secret));
}

Result<Secret> read_key_file(const std::filesystem::path& path) {
  constexpr std::string_view kRemedy =
      "Restore that file from a backup, or join the volume again in a new state directory.";
  const Result<Bytes> bytes = read_small_file(path);
  if (!bytes) return fail(bytes.error().code, "{}\n{}", bytes.error().what, kRemedy);

  if (bytes->starts_with(kMagic) && bytes->size() >= kHeaderBytes) {
    if (const auto format = key_part<std::uint32_t>(*bytes, kMagic.size()); format != kKeyFormat) {
      return fail(std::errc::not_supported,
                  "the key file {} has format version {}, and this PatchFS reads only version {}\n"
                  "Run the version of PatchFS that wrote it. Nothing was changed.",
                  printable_path(path), format, kKeyFormat);
    }
  }
  if (bytes->size() >= kHeaderBytes + sizeof(Secret)) {
    const auto secret = key_part<Secret>(*bytes, kHeaderBytes);
    if (*bytes == contents(secret)) return secret;
  }
  return fail(std::errc::io_error, "the key file {} is damaged\n{}", printable_path(path), kRemedy);
}

}  // namespace patchfs
