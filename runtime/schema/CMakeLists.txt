rlx_library(rlx_json_schema
  SOURCES Grammar.cpp Language.cpp Matcher.cpp Pattern.cpp Schema.cpp
  PUBLIC rlx_support
  PRIVATE rlx_json rlx_text)
