rlx_library(rlxc_audio_assets
  SOURCES AudioAssets.cpp
  PRIVATE rlx_audio rlx_json rlx_video rlxc_import)
