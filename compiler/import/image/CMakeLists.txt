rlx_library(rlxc_image_assets
  SOURCES ImageAssets.cpp
  PUBLIC rlx_image
  PRIVATE rlx_json rlxc_import)
