rlx_library(rlxc_settings
  SOURCES Settings.cpp
  PUBLIC rlx_json)
