rlx_library(rlx_video
  SOURCES Process.cpp Video.cpp VideoSampling.cpp
  PUBLIC rlx_support
  PRIVATE rlx_json)
