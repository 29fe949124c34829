rlx_test(image-test SOURCES ImageTest.cpp LINK rlxc_image_assets)

add_executable(image-driver ImageDriver.cpp)
target_link_libraries(image-driver PRIVATE rlxc_image_assets)
set_target_properties(image-driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
