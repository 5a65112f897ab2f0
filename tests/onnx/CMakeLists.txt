tensorlite_add_tests(onnx export_test.cpp import_test.cpp)
tensorlite_use_headers(onnx_tests protozero/pbf_reader.hpp libprotozero-dev)

# The Python tests set these two programs beside ONNX's own cases, PyTorch and ONNX Runtime.
foreach(program driver layers)
  add_executable(onnx_${program} ${program}.cpp)
  target_link_libraries(onnx_${program} PRIVATE tensorlite_test_support)
endforeach()
foreach(script node_cases pytorch_layers pytorch_models)
  add_test(NAME onnx.${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-pytorch
    ${CMAKE_CURRENT_SOURCE_DIR}/${script}.py $<TARGET_FILE_DIR:onnx_driver>)
  set_tests_properties(onnx.${script} PROPERTIES
    LABELS onnx SKIP_RETURN_CODE 77 TIMEOUT 1200 RESOURCE_LOCK pytorch)
endforeach()
