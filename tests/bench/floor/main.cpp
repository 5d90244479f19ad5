// A FUSE daemon that does as little as a filesystem can: it keeps names and attributes in memory,
// and drops every byte. What a program takes on it is the price of the kernel's round trips.
#include <sys/stat.h>

#include <cerrno>
#include <deque>
#include <map>
#include <string>

#include "mount/libfuse.h"

namespace {

constexpr double kLeaseSeconds = 24 * 60 * 60;

struct Node {
  struct stat attributes{};
  std::map<std::string, fuse_ino_t, std::less<>> entries;
};

std::deque<Node> nodes(FUSE_ROOT_ID);  // By number.

fuse_entry_param entry_of(fuse_ino_t number) {
  return {.ino = number,
          .attr = nodes[number].attributes,
          .attr_timeout = kLeaseSeconds,
          .entry_timeout = kLeaseSeconds};
}

fuse_ino_t add(mode_t mode) {
  nodes.push_back({{.st_ino = nodes.size(), .st_nlink = 1, .st_mode = mode}});
  return nodes.size() - 1;
}

fuse_entry_param add(fuse_ino_t parent, const char* name, mode_t mode) {
  return entry_of(nodes[parent].entries[name] = add(mode));
}

void on_init(void* /*userdata*/, fuse_conn_info* connection) { connection->max_write = 1 << 20; }

void on_lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const auto found = nodes[parent].entries.find(name);
  const fuse_entry_param entry = entry_of(found == nodes[parent].entries.end() ? 0 : found->second);
  fuse_reply_entry(request, &entry);
}

void on_getattr(fuse_req_t request, fuse_ino_t file, fuse_file_info* /*handle*/) {
  fuse_reply_attr(request, &nodes[file].attributes, kLeaseSeconds);
}

void on_setattr(fuse_req_t request, fuse_ino_t file, struct stat* wanted, int fields,
                fuse_file_info* handle) {
  struct stat& attributes = nodes[file].attributes;
  if ((fields & FUSE_SET_ATTR_MODE) != 0) attributes.st_mode = wanted->st_mode;
  if ((fields & FUSE_SET_ATTR_SIZE) != 0) attributes.st_size = wanted->st_size;
  if ((fields & FUSE_SET_ATTR_MTIME) != 0) attributes.st_mtim = wanted->st_mtim;
  on_getattr(request, file, handle);
}

void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
  const fuse_entry_param entry = add(parent, name, S_IFDIR | mode);
  fuse_reply_entry(request, &entry);
}

void on_symlink(fuse_req_t request, const char* /*target*/, fuse_ino_t parent, const char* name) {
  const fuse_entry_param entry = add(parent, name, S_IFLNK | ACCESSPERMS);
  fuse_reply_entry(request, &entry);
}

void on_unlink(fuse_req_t request, fuse_ino_t parent, const char* name) {
  fuse_reply_err(request, nodes[parent].entries.erase(name) == 1 ? 0 : ENOENT);
}

void on_create(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
               fuse_file_info* handle) {
  const fuse_entry_param entry = add(parent, name, mode);
  fuse_reply_create(request, &entry, handle);
}

void on_write(fuse_req_t request, fuse_ino_t file, const char* /*bytes*/, std::size_t length,
              off_t offset, fuse_file_info* /*handle*/) {
  off_t& size = nodes[file].attributes.st_size;
  size = std::max(size, offset + static_cast<off_t>(length));
  fuse_reply_write(request, length);
}

}  // namespace

// The kernel stops asking for what has no handler, such as flushes and xattrs.
int main(int count, char** words) {
  if (count != 2) return 2;
  const fuse_lowlevel_ops operations{.init = on_init,
                                     .lookup = on_lookup,
                                     .getattr = on_getattr,
                                     .setattr = on_setattr,
                                     .mkdir = on_mkdir,
                                     .unlink = on_unlink,
                                     .symlink = on_symlink,
                                     .write = on_write,
                                     .create = on_create};
  add(S_IFDIR | ACCESSPERMS);
  fuse_args arguments{};
  fuse_opt_add_arg(&arguments, words[0]);
  fuse_opt_add_arg(&arguments, "-odefault_permissions");
  fuse_session* session = fuse_session_new(&arguments, &operations, sizeof operations, nullptr);
  if (session == nullptr || fuse_session_mount(session, words[1]) != 0) return 1;
  return fuse_session_loop(session) == 0 ? 0 : 1;
}
