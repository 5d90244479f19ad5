# One library a folder, from the bottom up. Each includes only those above it in this list.
patchfs_library(core core patchfs_schema fmt::fmt tl::expected
  absl::btree absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::strings absl::time)
patchfs_library(crypto crypto patchfs_core PkgConfig::openssl PkgConfig::sodium PkgConfig::xxhash)
patchfs_library(store store patchfs_core PkgConfig::lmdb PkgConfig::xxhash)
patchfs_library(chunks chunks patchfs_store patchfs_crypto PkgConfig::zstd)
patchfs_library(tree tree patchfs_store patchfs_crypto)
patchfs_library(queue queue patchfs_tree patchfs_chunks)
patchfs_library(sync sync patchfs_queue)
patchfs_library(volume volume patchfs_queue)
patchfs_library(cache cache patchfs_sync patchfs_volume)
patchfs_library(node node patchfs_cache)
patchfs_library(net net patchfs_crypto PkgConfig::zmq Threads::Threads)
patchfs_library(mount mount patchfs_node PkgConfig::fuse Threads::Threads)
patchfs_library(bucket bucket patchfs_node PkgConfig::curl pugixml::pugixml Threads::Threads)
patchfs_library(daemon daemon patchfs_mount patchfs_net patchfs_bucket prometheus-cpp::pull
  PkgConfig::systemd PkgConfig::toml nlohmann_json::nlohmann_json spdlog::spdlog)

add_executable(patchfsd daemon/main.cpp)
target_link_libraries(patchfsd PRIVATE patchfs_daemon)
# A call makes dozens of small strings. The sanitizers bring an allocator of their own.
if(NOT PATCHFS_SANITIZE)
  target_link_libraries(patchfsd PRIVATE PkgConfig::jemalloc)
endif()
target_compile_definitions(patchfsd PRIVATE PATCHFS_VERSION="${PROJECT_VERSION}")
