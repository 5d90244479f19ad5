patchfs_library(link link patchfs_core)
patchfs_library(sim . patchfs_node)
add_executable(patchfs-sim main.cpp)
target_link_libraries(patchfs-sim PRIVATE patchfs_sim patchfs_link)
