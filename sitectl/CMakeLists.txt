patchfs_library(sitectl . patchfs_daemon)
add_executable(sitectl main.cpp)
target_link_libraries(sitectl PRIVATE patchfs_sitectl)
