foreach(name speech images language_model)
  if(TARGET ${name})
    tensorlite_add_tests(${name}_example ${name}_test.cpp ../cli/process.cpp)
    target_link_libraries(${name}_example_tests PRIVATE ${name}_parts)
    add_dependencies(${name}_example_tests ${name})
    set_source_files_properties(${name}_test.cpp PROPERTIES
      COMPILE_DEFINITIONS EXAMPLE="$<TARGET_FILE:${name}>")
  endif()
endforeach()
if(TARGET language_model)
  tensorlite_use_headers(language_model_example_tests nlohmann/json.hpp nlohmann-json3-dev)
endif()
# `Command` then runs the program that its arguments name.
set_source_files_properties(../cli/process.cpp PROPERTIES
  COMPILE_DEFINITIONS TENSORLITE_COMMAND="env")
