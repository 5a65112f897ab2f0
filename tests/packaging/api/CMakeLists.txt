# An application's view of tensorlite: builds against an installed copy, with nothing else named.
cmake_minimum_required(VERSION 3.25)
project(tensorlite_api LANGUAGES CXX)

find_package(tensorlite CONFIG REQUIRED)

foreach(program autograd regressor custom_model onnx_model)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE tensorlite::tensorlite)
endforeach()

add_executable(local_model custom_model.cpp)
target_link_libraries(local_model PRIVATE tensorlite::local)

add_executable(core_model custom_model.cpp)
target_link_libraries(core_model PRIVATE tensorlite::core)
