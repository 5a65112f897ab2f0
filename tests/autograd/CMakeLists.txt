tensorlite_add_tests(autograd autograd_test.cpp views_test.cpp)
