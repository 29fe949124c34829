pkg_check_modules(Utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

rlx_library(rlx_chat
  SOURCES ChatTemplate.cpp jinja/Evaluator.cpp jinja/ExpressionParser.cpp jinja/Filters.cpp
          jinja/Globals.cpp jinja/Heap.cpp jinja/Lexer.cpp jinja/Methods.cpp jinja/Operators.cpp
          jinja/Print.cpp jinja/StatementParser.cpp jinja/Tests.cpp jinja/Text.cpp jinja/Value.cpp
  PUBLIC rlx_support
  PRIVATE rlx_json rlx_text PkgConfig::Utf8proc)
