rlx_library(rlx_video
  SOURCES Process.cpp Video.cpp
  PUBLIC rlx_support)
