rlx_library(rlxc_tokenizer
  SOURCES Regex.cpp TokenizerJson.cpp TokenizerSpec.cpp
  PUBLIC rlx_text
  PRIVATE rlx_json rlx_tokenizer_schema)
