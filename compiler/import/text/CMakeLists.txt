rlx_library(rlxc_text_assets
  SOURCES FolderText.cpp GgufText.cpp TextAssets.cpp
  PUBLIC rlxc_tokenizer
  PRIVATE rlx_chat rlx_generation rlx_json rlxc_import rlxc_settings)
