# cmake -DINPUT=... -DOUTPUT=... -P OpReference.cmake
# Makes docs/ops.md of what mlir-tblgen writes, without the parts that only MLIR's code needs.

file(READ ${INPUT} page)
string(REGEX REPLACE "^<!--[^\n]*" "<!-- Made from dialects/*.td by the target op-reference. -->"
       page "${page}")
string(REGEX REPLACE "\n(\\[TOC\\]|Traits: |Interfaces: |Effects: )[^\n]*" "" page "${page}")
string(REGEX REPLACE " \\(::rlxc::[A-Za-z:]*\\)" "" page "${page}")
string(REGEX REPLACE "::(mlir|rlxc::hir)::" "" page "${page}")
string(REGEX REPLACE "\n\n+" "\n\n" page "${page}")
string(STRIP "${page}" page)
file(WRITE ${OUTPUT} "${page}\n")
