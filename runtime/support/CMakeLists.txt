rlx_library(rlx_support
  SOURCES Fail.cpp File.cpp
  PUBLIC fmt::fmt)

rlx_library(rlx_json
  SOURCES Json.cpp
  PUBLIC rlx_support nlohmann_json::nlohmann_json)
