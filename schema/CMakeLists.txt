file(GLOB protos CONFIGURE_DEPENDS *.proto)
set(generated)
foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  list(APPEND generated ${name}.pb-c.c ${name}.pb-c.h)
endforeach()
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. ${protos}
  DEPENDS ${protos})
add_library(patchfs_schema STATIC ${generated})
target_include_directories(patchfs_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(patchfs_schema PUBLIC PkgConfig::protobuf_c)
