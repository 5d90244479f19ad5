#include "bucket/depository.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "chunks/disk_segments.h"
#include "core/files.h"
#include "crypto/identity.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormat = "1";

}  // namespace

std::string random_word() { return hex(view(random_secret()).substr(0, 8)); }

Depository Depository::of(const fs::path& state_directory) {
  Depository depository;
  depository.segments_ = state_directory / "segments";
  // The nodes of a rejoin lie inside the state directory.
  const bool is_inner = is_present(state_directory.parent_path() / "node.key");
  depository.credentials_directory_ = is_inner ? state_directory.parent_path() : state_directory;
  return depository;
}

fs::path Depository::local_copy(SegmentId segment) const {
  return segments_ / DiskSegments::name_of(segment);
}

Result<std::vector<std::string>> Depository::read_words(const fs::path& file, std::size_t count) {
  const Result<Bytes> text = read_small_file(file);
  PATCHFS_TRY(text);
  const std::vector<std::string> words = absl::StrSplit(*text, '\n');
  if (words.size() == count + 2 && words.front() == kFormat)
    return std::vector(words.begin() + 1, words.end() - 1);
  return fail(std::errc::io_error, "{} is damaged, or of another format\nRestore it from a backup.",
              printable_path(file));
}

Result<void> Depository::write_words(const fs::path& file, const std::vector<std::string>& words) {
  return replace_file(file, fmt::format("{}\n{}\n", kFormat, absl::StrJoin(words, "\n")));
}

Result<Depository::Object> Depository::find(SegmentId segment) const {
  return read_words(objects() / DiskSegments::name_of(segment), 2)
      .map([](const std::vector<std::string>& words) {
        Object object{words[0]};
        std::ignore = absl::SimpleAtoi(words[1], &object.size_bytes);
        return object;
      });
}

bool Depository::has(SegmentId segment) const {
  return is_present(objects() / DiskSegments::name_of(segment));
}

Result<std::vector<SegmentId>> Depository::list() const {
  if (!is_present(objects())) return std::vector<SegmentId>();
  return DiskSegments::open(objects()).and_then([](const auto& files) { return files->list(); });
}

Result<void> Depository::add(SegmentId segment, const Object& object) const {
  return write_words(objects() / DiskSegments::name_of(segment),
                     {object.key, std::to_string(object.size_bytes)});
}

// Durably, since a later segment may get the same number.
Result<void> Depository::remove(SegmentId segment) const {
  return has(segment) ? remove_file(objects() / DiskSegments::name_of(segment)) : Result<void>();
}

Result<S3> Depository::connect(const Bucket& bucket, const std::stop_token& stop) const {
  return Credentials::find(credentials_directory_).map([&](const Credentials& credentials) {
    return S3(bucket, credentials, stop);
  });
}

}  // namespace patchfs
