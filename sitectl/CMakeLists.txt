patchfs_library(sitectl . patchfs_daemon)
add_executable(sitectl main.cpp)
target_link_libraries(sitectl PRIVATE patchfs_sitectl)
target_compile_definitions(sitectl PRIVATE PATCHFS_VERSION="${PROJECT_VERSION}")
