# The fuzz targets, for the seeded tests and, in the build that scripts/fuzz makes, for libFuzzer.
add_library(patchfs_fuzz STATIC
  apply_target.cpp decoder_targets.cpp frame_targets.cpp rig.cpp strange.cpp)

option(PATCHFS_FUZZ "Build patchfs-fuzz, which needs clang's libFuzzer" OFF)
if(PATCHFS_FUZZ)
  # Control requests need only these of the daemon, and neither FUSE nor ZeroMQ.
  foreach(name descriptions files requests setting_keys)
    target_sources(patchfs_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src/daemon/${name}.cpp)
  endforeach()
  target_link_libraries(patchfs_fuzz PUBLIC patchfs_node nlohmann_json::nlohmann_json)
  add_executable(patchfs-fuzz main.cpp)
  target_link_libraries(patchfs-fuzz PRIVATE patchfs_fuzz)
  target_link_options(patchfs-fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_link_libraries(patchfs_fuzz PUBLIC patchfs_daemon)
endif()

target_compile_definitions(fuzz_test PRIVATE
  PATCHFS_FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")
