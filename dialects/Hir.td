#ifndef RLXC_HIR_TD
#define RLXC_HIR_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Hir_Dialect : Dialect {
  let name = "hir";
  let cppNamespace = "::rlxc::hir";
  let summary = "Model graphs over rows";
  let description = [{
    A model is one function, `@forward(%rows, %asked)`. A row is a token with a sequence, a
    position and the end of its span, and `%asked` holds the rows whose outputs are wanted. The
    caller may also give a row values, such as a patch of an image, and its place (x, y) there.

    All values are f32. A *row tensor*, `tensor<?xNxf32>`, has one row for each member of one of
    those two sets. A tensor with a static shape is a *constant*: it depends on the checkpoint
    alone, and is computed when the plan is written.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Hir_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = Hir_Dialect.cppNamespace;
}

def Hir_Encoding : Hir_Enum<"Encoding", "how numbers are stored", [
  I32EnumAttrCase<"F32", 0, "f32">,
  I32EnumAttrCase<"F16", 1, "f16">,
  I32EnumAttrCase<"BF16", 2, "bf16">,
  // The project's own: integers with a scale for each 64 inputs, after a Hadamard rotation.
  I32EnumAttrCase<"Q8", 3, "q8">,
  I32EnumAttrCase<"Q6", 4, "q6">,
  I32EnumAttrCase<"Q4", 5, "q4">,
  // The values of GGUF's types of the same names.
  I32EnumAttrCase<"Q8_0", 6, "q8_0">,
  I32EnumAttrCase<"Q4_0", 7, "q4_0">,
  I32EnumAttrCase<"Q4_1", 8, "q4_1">,
  I32EnumAttrCase<"Q5_0", 9, "q5_0">,
  I32EnumAttrCase<"Q5_1", 10, "q5_1">,
  I32EnumAttrCase<"Q4_K", 11, "q4_k">,
  I32EnumAttrCase<"Q5_K", 12, "q5_k">,
  I32EnumAttrCase<"Q6_K", 13, "q6_k">,
  I32EnumAttrCase<"IQ4_NL", 14, "iq4_nl">,
]> {
  let genSpecializedAttr = 0;
}

def Hir_EncodingAttr : EnumAttr<Hir_Dialect, Hir_Encoding, "encoding"> {
  let assemblyFormat = "`<` $value `>`";
}

def Hir_Activation : Hir_Enum<"Activation", "an activation function", [
  I32EnumAttrCase<"Tanh", 0, "tanh">,
  I32EnumAttrCase<"Silu", 1, "silu">,
  I32EnumAttrCase<"GeluTanh", 2, "gelu_tanh">,
  I32EnumAttrCase<"Gelu", 3, "gelu">,
  I32EnumAttrCase<"Relu", 4, "relu">,
  I32EnumAttrCase<"Sigmoid", 5, "sigmoid">,
  I32EnumAttrCase<"Softplus", 6, "softplus">,
]>;

def Hir_Index : Hir_Enum<"Index", "a number that each row has", [
  I32EnumAttrCase<"Token", 0, "token">,
  I32EnumAttrCase<"X", 1, "x">,
  I32EnumAttrCase<"Y", 2, "y">,
]>;

def Hir_Shares : Hir_Enum<"Shares", "how the chosen experts' scores become their shares", [
  I32EnumAttrCase<"Plain", 0, "plain">,
  I32EnumAttrCase<"Normalized", 1, "normalized">,
  I32EnumAttrCase<"Softmax", 2, "softmax">,
]>;

def Hir_RowsType : TypeDef<Hir_Dialect, "Rows"> {
  let mnemonic = "rows";
  let summary = "a set of rows";
}

def Hir_CacheType : TypeDef<Hir_Dialect, "Cache"> {
  let mnemonic = "cache";
  let summary = "the keys and values of every position so far";
  let parameters = (ins "int64_t":$heads, "int64_t":$headSize,
                        EnumParameter<Hir_Encoding>:$encoding);
  let assemblyFormat = "`<` $heads `,` $headSize `,` $encoding `>`";
  let genVerifyDecl = 1;
}

class Hir_TensorWhere<string test, string summary>
    : Type<CPred<"::rlxc::hir::" # test # "($_self)">, summary, "::mlir::RankedTensorType">;

def Hir_RowTensor : Hir_TensorWhere<"isRowTensor", "row tensor">;
def Hir_Constant : Hir_TensorWhere<"isConstantTensor", "constant tensor">;
def Hir_Tensor : AnyTypeOf<[Hir_RowTensor, Hir_Constant], "row or constant tensor",
                           "::mlir::RankedTensorType">;
// Only the ops that read a layout take encoded tensors.
def Hir_Plain : CPred<"!::rlxc::hir::encodingOf($_self)">;
class Hir_Unencoded<Type type> : ConfinedType<type, [Hir_Plain], "unencoded " # type.summary,
                                              "::mlir::RankedTensorType">;
def Hir_PlainRows : Hir_Unencoded<Hir_RowTensor>;
def Hir_PlainConstant : Hir_Unencoded<Hir_Constant>;
def Hir_PlainTensor : Hir_Unencoded<Hir_Tensor>;

#endif
