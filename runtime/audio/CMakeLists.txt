pkg_check_modules(AudioLibraries REQUIRED IMPORTED_TARGET kissfft-float libmpg123 ogg sndfile soxr)

rlx_library(rlx_audio
  SOURCES Audio.cpp AudioRows.cpp AudioSettings.cpp Mp3.cpp Sndfile.cpp
  PUBLIC rlx_support
  PRIVATE PkgConfig::AudioLibraries rlx_json)
