# A project of its own, which builds against an installed rlx:
#
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-examples

cmake_minimum_required(VERSION 3.25)
project(rlx_examples LANGUAGES C CXX)

# rlxc's own build lists these programs too, for clang-tidy.
if(PROJECT_IS_TOP_LEVEL)
  find_package(rlx 0.1 REQUIRED OPTIONAL_COMPONENTS compiler)
endif()

add_executable(chat Chat.cpp)
target_link_libraries(chat PRIVATE rlx::rlx)

add_executable(chat-c chat.c)
target_link_libraries(chat-c PRIVATE rlx::rlx)

add_executable(embed-images EmbedImages.cpp)
target_link_libraries(embed-images PRIVATE rlx::rlx)

add_executable(run-tensors RunTensors.cpp)
target_link_libraries(run-tensors PRIVATE rlx::core)

if(TARGET rlx::compiler)
  add_executable(define-network DefineNetwork.cpp)
  target_link_libraries(define-network PRIVATE rlx::compiler)
endif()
