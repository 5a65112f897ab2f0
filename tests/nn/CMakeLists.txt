tensorlite_add_tests(nn drawing_test.cpp losses_test.cpp modules_test.cpp)
