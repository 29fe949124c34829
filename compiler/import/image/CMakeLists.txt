rlx_library(rlxc_image_assets
  SOURCES ImageAssets.cpp
  PUBLIC rlx_image
  PRIVATE rlxc_import rlxc_settings)
