rlx_test(audio-test SOURCES AudioTest.cpp LINK rlx_audio rlxc_audio_assets)

add_executable(media-driver MediaDriver.cpp)
target_link_libraries(media-driver PRIVATE rlx_audio rlx_video rlxc_audio_assets)
set_target_properties(media-driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
