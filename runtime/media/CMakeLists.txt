pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

rlx_library(rlx_media
  SOURCES Encoder.cpp Markers.cpp Medium.cpp Preprocessor.cpp
  PUBLIC rlx_audio rlx_core rlx_image rlx_video
  PRIVATE rlx_json rlx_text PkgConfig::XXHASH)
