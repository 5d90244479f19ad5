add_library(catch_main STATIC catch_main.cpp)
target_link_libraries(catch_main PUBLIC Catch2::Catch2)

# One test program for each folder that holds *_test.cpp files. It links the library of that name.
file(GLOB all_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM all_tests REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(folder STREQUAL fuzz)
    list(FILTER sources INCLUDE REGEX "_test\\.cpp$")  # The rest is its library.
  endif()
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE patchfs_${folder} catch_main)
  set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${folder} COMMAND ${folder}_test)
endforeach()
target_link_libraries(net_test PRIVATE patchfs_link)
target_compile_definitions(sim_test PRIVATE
  PATCHFS_SCENARIOS="${CMAKE_CURRENT_SOURCE_DIR}/tree/scenarios")
add_subdirectory(fuzz)

add_executable(fuse-floor bench/floor/main.cpp)
target_link_libraries(fuse-floor PRIVATE patchfs_options PkgConfig::fuse)
