pkg_check_modules(TextLibraries REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc libxxhash)

rlx_schema(rlx_tokenizer_schema Tokenizer.fbs)

rlx_library(rlx_text
  SOURCES AddedTokens.cpp Bpe.cpp Pattern.cpp StepChain.cpp Tables.cpp TextStream.cpp Tokenizer.cpp
          Utf8.cpp Vocabulary.cpp
  PUBLIC rlx_support
  PRIVATE rlx_tokenizer_schema PkgConfig::TextLibraries)
