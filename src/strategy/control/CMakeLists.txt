set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${generated}/control.pb.cc ${generated}/control.pb.h
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND protobuf::protoc --cpp_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR} control.proto
  DEPENDS control.proto)
add_custom_target(tensorlite_messages DEPENDS ${generated}/control.pb.h)
add_dependencies(tensorlite_cluster tensorlite_messages)
set_source_files_properties(${generated}/control.pb.cc TARGET_DIRECTORY tensorlite_cluster PROPERTIES
  GENERATED ON COMPILE_OPTIONS -O1)
set_source_files_properties(greeting.cpp TARGET_DIRECTORY tensorlite_cluster PROPERTIES
  COMPILE_DEFINITIONS TENSORLITE_VERSION="${PROJECT_VERSION}")
target_sources(tensorlite_cluster PRIVATE
  addresses.cpp control.cpp greeting.cpp grpc.cpp hub.cpp launchers.cpp ${generated}/control.pb.cc)
target_include_directories(tensorlite_cluster SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(tensorlite_cluster PRIVATE gRPC::grpc++ protobuf::libprotobuf OpenSSL::SSL)
tensorlite_use_headers(tensorlite_cluster protozero/varint.hpp libprotozero-dev)
