#ifndef RLXC_HIR_OPS_TD
#define RLXC_HIR_OPS_TD

include "Hir.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// Each element of the result depends only on the operands' elements in the same place.
def Hir_Pointwise : NativeOpTrait<"Pointwise"> {
  let cppNamespace = Hir_Dialect.cppNamespace;
}

class Hir_Op<string mnemonic, list<Trait> traits = []>
    : Op<Hir_Dialect, mnemonic, !listconcat([Pure], traits)> {
  let hasVerifier = 1;
}

//===-- Constants ---------------------------------------------------------------------------===//

def Hir_WeightOp : Hir_Op<"weight"> {
  let summary = "A tensor of the checkpoint, by name";
  let description = [{
    Its bytes never enter the IR. `stored` is the narrowest encoding that holds its values exactly.
  }];
  let arguments = (ins StrAttr:$tensor, Hir_EncodingAttr:$stored);
  let results = (outs Hir_PlainConstant:$result);
  let assemblyFormat = "$tensor `stored` `` $stored attr-dict `:` type($result)";
  let hasVerifier = 0;
}

def Hir_ScalarOp : Hir_Op<"scalar"> {
  let summary = "One number";
  let arguments = (ins F32Attr:$value);
  let results = (outs Hir_PlainConstant:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
  let builders = [OpBuilder<(ins "float":$value), [{
    build($_builder, $_state, ::mlir::RankedTensorType::get({}, $_builder.getF32Type()),
          $_builder.getF32FloatAttr(value));
  }]>];
}

def Hir_StackOp : Hir_Op<"stack"> {
  let summary = "Constant matrices of one width, one below the other";
  let arguments = (ins Variadic<Hir_PlainConstant>:$parts);
  let results = (outs Hir_PlainConstant:$result);
  let assemblyFormat = "$parts attr-dict `:` functional-type(operands, results)";
}

//===-- Pointwise ---------------------------------------------------------------------------===//

class Hir_BinaryOp<string mnemonic, string what>
    : Hir_Op<mnemonic, [Hir_Pointwise, AllTypesMatch<["lhs", "result"]>]> {
  let summary = what;
  let description = [{
    The result has the type of `lhs`. `rhs` has that type too, or is a scalar, or is a constant
    vector that applies to every row.
  }];
  let arguments = (ins Hir_PlainTensor:$lhs, Hir_PlainTensor:$rhs);
  let results = (outs Hir_PlainTensor:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs)";
}

def Hir_AddOp : Hir_BinaryOp<"add", "Sum">;
def Hir_MulOp : Hir_BinaryOp<"mul", "Product"> {
  let hasFolder = 1;
}

def Hir_ActivationOp : Hir_Op<"activation", [Hir_Pointwise, AllTypesMatch<["input", "result"]>]> {
  let summary = "An activation function";
  let arguments = (ins Hir_Activation:$kind, Hir_PlainRows:$input);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$kind $input attr-dict `:` type($input)";
  let hasVerifier = 0;
}

def Hir_SoftcapOp : Hir_Op<"softcap", [Hir_Pointwise, AllTypesMatch<["input", "result"]>]> {
  let summary = "cap · tanh(input / cap), for a positive cap";
  let arguments = (ins Hir_PlainRows:$input, F32Attr:$cap);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$input `cap` $cap attr-dict `:` type($input)";
}

//===-- One row at a time -------------------------------------------------------------------===//

def Hir_EmbeddingOp : Hir_Op<"embedding"> {
  let summary = "For each row, the row of `table` that its token names";
  let arguments = (ins Hir_RowsType:$rows, Hir_Constant:$table);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$rows `,` $table attr-dict `:` type($table) `->` type($result)";
}

def Hir_RmsNormOp : Hir_Op<"rms_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "x / √(mean(x²) + epsilon) · gain";
  let description = [{
    A row is normalised in pieces as long as the vector `gain`, such as one head at a time.
  }];
  let arguments = (ins Hir_PlainRows:$input, Hir_PlainConstant:$gain, F32Attr:$epsilon);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat =
      "$input `,` $gain `epsilon` $epsilon attr-dict `:` type($input) `,` type($gain)";
}

def Hir_RotationOp : Hir_Op<"rotation"> {
  let summary = "The cosines, then the sines, of each row's position times `frequencies`";
  let description = [{ Each angle is rounded to f32 first, as it was in training. }];
  let arguments = (ins Hir_RowsType:$rows, DenseF32ArrayAttr:$frequencies);
  let results = (outs Hir_PlainRows:$result);
  // The short form of an array prints too few digits to be read back exactly.
  let assemblyFormat = "$rows qualified($frequencies) attr-dict `->` type($result)";
}

def Hir_RopeOp : Hir_Op<"rope", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Rotary position embedding";
  let description = [{
    With n angles in `rotation`, elements i and i + n of each head turn by angle i. Elements from
    2n on are kept.
  }];
  let arguments = (ins Hir_PlainRows:$input, Hir_PlainRows:$rotation,
                       ConfinedAttr<I64Attr, [IntPositive]>:$headSize);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat =
      "$input `,` $rotation `head` $headSize attr-dict `:` type($input) `,` type($rotation)";
}

def Hir_SliceOp : Hir_Op<"slice"> {
  let summary = "The columns from `offset` on, as many as the result has";
  let arguments = (ins Hir_PlainRows:$input, ConfinedAttr<I64Attr, [IntNonNegative]>:$offset);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$input `at` $offset attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Hir_PickOp : Hir_Op<"pick", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Of a tensor over all rows, those in the set `rows`";
  let arguments = (ins Hir_RowsType:$rows, Hir_PlainRows:$input);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$rows `,` $input attr-dict `:` type($input)";
  let hasVerifier = 0;
}

def Hir_EncodeOp : Hir_Op<"encode"> {
  let summary = "The same values, laid out and rounded for a matmul";
  let description = [{
    A constant matrix is stored in the result's encoding. A row tensor takes the form in which
    the target multiplies it by such a matrix, which may be more precise. The interpreter does not
    round.
  }];
  let arguments = (ins Hir_PlainTensor:$input);
  let results = (outs Hir_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Hir_CacheOp : Hir_Op<"cache", [AllTypesMatch<["keys", "values"]>]> {
  let summary = "Adds each row's keys and values to its sequence's cache";
  let description = [{ Each `cache` op has storage of its own, which outlives the step. }];
  let arguments = (ins Hir_RowsType:$rows, Hir_PlainRows:$keys, Hir_PlainRows:$values);
  let results = (outs Hir_CacheType:$result);
  let assemblyFormat = [{
    $rows `,` $keys `,` $values attr-dict `:` type($keys) `->` qualified(type($result))
  }];
}

//===-- Anchors -----------------------------------------------------------------------------===//

def Hir_MatmulOp : Hir_Op<"matmul"> {
  let summary = "input · weightᵀ, for a constant `weight` of shape outputs × inputs";
  let description = [{ Both operands have the same encoding, or none. }];
  let arguments = (ins Hir_RowTensor:$input, Hir_Constant:$weight);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$input `,` $weight attr-dict `:` functional-type(operands, results)";
}

def Hir_AttentionOp : Hir_Op<"attention", [AllTypesMatch<["queries", "result"]>]> {
  let summary = "softmax(queries · keysᵀ) · values, with grouped queries";
  let description = [{
    Query heads share the cache's heads in equal, consecutive groups. Queries come already scaled.
    A row at position p sees one range of its sequence's positions. It starts at 0 or, given a
    `window`, at p − window + 1. It ends at p or, with `look_ahead`, at the last position of the
    row's span. Given `softcap`, scores are capped before the softmax.
  }];
  let arguments = (ins Hir_RowsType:$rows, Hir_PlainRows:$queries, Hir_CacheType:$cache,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$window,
                       OptionalAttr<F32Attr>:$softcap, UnitAttr:$lookAhead);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = [{
    $rows `,` $queries `,` $cache
    oilist(`window` $window | `softcap` $softcap | `look_ahead` $lookAhead)
    attr-dict `:` type($queries) `,` qualified(type($cache))
  }];
}

//===-- Fused form --------------------------------------------------------------------------===//

def Hir_DispatchOp : Hir_Op<"dispatch"> {
  let summary = "Runs a kernel over a set of rows";
  let description = [{
    A kernel is a private function that takes `rows` and then `inputs`. It holds either ops that
    work on one row at a time, or one anchor with the ops that are fused to it.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Hir_RowsType:$rows,
                       Variadic<AnyTypeOf<[Hir_Tensor, Hir_CacheType]>>:$inputs);
  let results = (outs Variadic<AnyTypeOf<[Hir_RowTensor, Hir_CacheType]>>:$results);
  let assemblyFormat = [{
    $kernel `[` $rows `]` `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)
  }];
}

#endif
