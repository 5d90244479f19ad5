# What every target of the project shares.
add_library(patchfs_options INTERFACE)
target_include_directories(patchfs_options INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_compile_options(patchfs_options INTERFACE
  -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
  $<$<BOOL:${PATCHFS_WERROR}>:-Werror>)
if(PATCHFS_SANITIZE)
  target_compile_options(patchfs_options INTERFACE
    -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(patchfs_options INTERFACE -fsanitize=address,undefined)
endif()

# patchfs_library(NAME FOLDER LIBRARY...): the sources of FOLDER, but for main.cpp, as patchfs_NAME.
function(patchfs_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(patchfs_${name} STATIC ${sources})
  target_link_libraries(patchfs_${name} PUBLIC patchfs_options ${ARGN})
endfunction()
