rlx_library(rlxc_audio_assets
  SOURCES AudioAssets.cpp
  PRIVATE rlx_audio rlxc_import rlxc_settings)
