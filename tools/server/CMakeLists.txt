find_package(Boost 1.81 REQUIRED CONFIG)

# The chat page is built into the program.
set(page page/index.html page/chat.css page/chat.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ page/index.html html)
file(READ page/chat.css style)
file(READ page/chat.js script)
configure_file(Page.h.in Page_generated.h @ONLY)

rlx_library(rlx_server
  SOURCES Base64.cpp Completions.cpp Field.cpp Guard.cpp Http.cpp Job.cpp Server.cpp Service.cpp
  PUBLIC rlx_generation rlx_support
  PRIVATE Boost::headers rlx_json rlx_text Threads::Threads)
target_include_directories(rlx_server SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
