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
    Its bytes never enter the IR. The tensor has the shape `whole`, or else that of the result,
    which has its numbers from `offset` on, in order. `stored` is the narrowest encoding that holds
    them exactly; the compiler takes it from the file.
  }];
  let arguments = (ins StrAttr:$tensor, OptionalAttr<DenseI64ArrayAttr>:$whole,
                       DefaultValuedAttr<Hir_EncodingAttr, "Encoding::F32">:$stored,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$offset);
  let results = (outs Hir_PlainConstant:$result);
  let assemblyFormat = [{
    $tensor (`of` $whole^)? (`at` $offset^)? (`stored` `` $stored^)? attr-dict `:` type($result)
  }];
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

def Hir_LiteralOp : Hir_Op<"literal"> {
  let summary = "Numbers that follow from the model's config";
  let arguments = (ins DenseF32ArrayAttr:$numbers);
  let results = (outs Hir_PlainConstant:$result);
  let assemblyFormat = "qualified($numbers) attr-dict `->` type($result)";
}

def Hir_PermuteOp : Hir_Op<"permute"> {
  let summary = "A constant's numbers in another order";
  let description = [{
    The input is seen as an array of shape `view`. Its dimensions are put in `order`, and the result
    has those numbers in any shape.
  }];
  let arguments = (ins Hir_PlainConstant:$input, DenseI64ArrayAttr:$view, DenseI64ArrayAttr:$order);
  let results = (outs Hir_PlainConstant:$result);
  let assemblyFormat = [{
    $input `view` $view `order` $order attr-dict `:` type($input) `->` type($result)
  }];
}

def Hir_ProductOp : Hir_Op<"product"> {
  let summary = "lhs · rhsᵀ, for two constant matrices";
  let arguments = (ins Hir_PlainConstant:$lhs, Hir_PlainConstant:$rhs);
  let results = (outs Hir_PlainConstant:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` functional-type(operands, results)";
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
def Hir_MinOp : Hir_BinaryOp<"min", "The lesser of two numbers">;
def Hir_MaxOp : Hir_BinaryOp<"max", "The greater of two numbers">;

def Hir_ActivationOp : Hir_Op<"activation", [Hir_Pointwise, AllTypesMatch<["input", "result"]>]> {
  let summary = "An activation function";
  let description = [{ `softplus` is for constants only. }];
  let arguments = (ins Hir_Activation:$kind, Hir_PlainTensor:$input);
  let results = (outs Hir_PlainTensor:$result);
  let assemblyFormat = "$kind $input attr-dict `:` type($input)";
}

def Hir_SoftcapOp : Hir_Op<"softcap", [Hir_Pointwise, AllTypesMatch<["input", "result"]>]> {
  let summary = "cap · tanh(input / cap), for a positive cap";
  let arguments = (ins Hir_PlainRows:$input, F32Attr:$cap);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$input `cap` $cap attr-dict `:` type($input)";
}

//===-- One row at a time -------------------------------------------------------------------===//

def Hir_EmbeddingOp : Hir_Op<"embedding"> {
  let summary = "For each row, the row of `table` that its token, x or y names";
  let description = [{
    An x or y outside the table takes the nearest row. `by_row` stores each row of an encoded table
    in one place, which a table that a matmul shares cannot have.
  }];
  let arguments = (ins Hir_RowsType:$rows, Hir_Constant:$table,
                       DefaultValuedAttr<Hir_Index, "Index::Token">:$index, UnitAttr:$byRow);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = [{
    $rows `,` $table (`at` $index^)? (`by_row` $byRow^)? attr-dict
    `:` type($table) `->` type($result)
  }];
}

def Hir_InputOp : Hir_Op<"input"> {
  let summary = "The values that the caller gives for each row, or zeros";
  let description = [{
    `label` is the name by which a network's caller gives them. A language model or an encoder has
    one input, without a name. All `input` ops of one name have one width.
  }];
  let arguments = (ins Hir_RowsType:$rows, OptionalAttr<StrAttr>:$label);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$rows ($label^)? attr-dict `->` type($result)";
  let hasVerifier = 0;
}

def Hir_SpliceOp : Hir_Op<"splice", [AllTypesMatch<["given", "otherwise", "result"]>]> {
  let summary = "`given` for the rows that the caller gives values for, and `otherwise` elsewhere";
  let arguments = (ins Hir_RowsType:$rows, Hir_PlainRows:$given, Hir_PlainRows:$otherwise);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$rows `,` $given `,` $otherwise attr-dict `:` type($result)";
  let hasVerifier = 0;
}

def Hir_BroadcastOp : Hir_Op<"broadcast"> {
  let summary = "A constant vector as every row";
  let arguments = (ins Hir_RowsType:$rows, Hir_PlainConstant:$vector);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$rows `,` $vector attr-dict `:` type($vector) `->` type($result)";
}

class Hir_NormOp<string mnemonic, string what>
    : Hir_Op<mnemonic, [AllTypesMatch<["input", "result"]>]> {
  let summary = what;
  let description = [{
    A row is normalised in pieces as long as the vector `gain`, such as one head at a time.
  }];
  let arguments = (ins Hir_PlainRows:$input, Hir_PlainConstant:$gain, F32Attr:$epsilon);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat =
      "$input `,` $gain `epsilon` $epsilon attr-dict `:` type($input) `,` type($gain)";
}

def Hir_RmsNormOp : Hir_NormOp<"rms_norm", "x / √(mean(x²) + epsilon) · gain">;
def Hir_LayerNormOp : Hir_NormOp<"layer_norm", "The `rms_norm` of x − mean(x)">;

def Hir_RotationOp : Hir_Op<"rotation"> {
  let summary = "The cosines, then the sines, of each row's position times `frequencies`";
  let description = [{
    Each angle is rounded to f32 first, as it was in training. On a `grid`, the first half of the
    frequencies go with the row's x instead, and the second half with its y.
  }];
  let arguments = (ins Hir_RowsType:$rows, DenseF32ArrayAttr:$frequencies, UnitAttr:$grid);
  let results = (outs Hir_PlainRows:$result);
  // The short form of an array prints too few digits to be read back exactly.
  let assemblyFormat = "$rows qualified($frequencies) (`grid` $grid^)? attr-dict `->` type($result)";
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

def Hir_GatherOp : Hir_Op<"gather"> {
  let summary = "For each of `rows`, some of its neighbours side by side";
  let description = [{
    `input` is over all rows. The result holds its rows at the positions from `from` further on, as
    many as fit, and zeros for those outside the sequence. Only an encoder has them all at hand.
  }];
  let arguments = (ins Hir_RowsType:$rows, Hir_PlainRows:$input, SI64Attr:$from);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$rows `,` $input `from` $from attr-dict `:` type($input) `->` type($result)";
}

def Hir_ConvolveOp : Hir_Op<"convolve"> {
  let summary = "A small two-dimensional convolution within each row";
  let description = [{
    A row is an array [height, width, channels] as `shape` says, and so is the result's. `filter` is
    [window height · window width · channels, output channels]. Each line gets `padding` places of
    zeros at both ends.
  }];
  let arguments = (ins Hir_PlainRows:$input, Hir_PlainConstant:$filter,
                       DenseI64ArrayAttr:$shape, DenseI64ArrayAttr:$window,
                       DenseI64ArrayAttr:$strides,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$padding);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = [{
    $input `,` $filter `shape` $shape `window` $window `strides` $strides `padding` $padding
    attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The result's height (0) or width (1).
    int64_t outputSize(int axis) {
      const int64_t padded = getShape()[axis] + 2 * axis * getPadding();
      return (padded - getWindow()[axis]) / getStrides()[axis] + 1;
    }
  }];
}

def Hir_RouteOp : Hir_Op<"route"> {
  let summary = "Chooses k experts for each row, from a score for each expert";
  let description = [{
    The result's 2k columns are the numbers of the chosen experts, best first, and then their
    shares. Experts are ranked by score plus `bias`, and among equals the first wins. They form
    equal, consecutive `groups`, of which only the `kept` ones with the greatest sum of their two
    best take part. Shares come from the scores without bias, and are then multiplied by `scales`.
  }];
  let arguments = (ins Hir_PlainRows:$scores, Hir_PlainConstant:$bias, Hir_PlainConstant:$scales,
                       Hir_Shares:$shares, ConfinedAttr<I64Attr, [IntPositive]>:$groups,
                       ConfinedAttr<I64Attr, [IntPositive]>:$kept);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = [{
    $shares $scores `,` $bias `,` $scales `groups` $groups `kept` $kept attr-dict
    `:` functional-type(operands, results)
  }];
}

def Hir_CombineOp : Hir_Op<"combine"> {
  let summary = "The sum of a row's k equal pieces, each times its share in `routes`";
  let arguments = (ins Hir_PlainRows:$input, Hir_PlainRows:$routes);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = "$input `,` $routes attr-dict `:` functional-type(operands, results)";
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

def Hir_ExpertMatmulOp : Hir_Op<"expert_matmul"> {
  let summary = "A matmul by each of the k experts in a row's `routes`, side by side";
  let description = [{
    `weight` holds the matrices of all `experts`, one below the other. `input` is as wide as one of
    them, or else has a piece of that width for each of the k. Only the first kind can be encoded.
  }];
  let arguments = (ins Hir_RowTensor:$input, Hir_Constant:$weight, Hir_PlainRows:$routes,
                       ConfinedAttr<I64Attr, [IntPositive]>:$experts);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = [{
    $input `,` $weight `,` $routes `experts` $experts attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    int64_t chosen() { return widthOf(getRoutes()) / 2; }
    bool sharesInput() { return widthOf(getInput()) == widthOf(getWeight()); }
  }];
}

def Hir_AttentionOp : Hir_Op<"attention", [AllTypesMatch<["queries", "result"]>]> {
  let summary = "softmax(queries · keysᵀ) · values, with grouped queries";
  let description = [{
    Query heads share the cache's heads in equal, consecutive groups. Queries come already scaled.
    A row at position p sees one range of its sequence's positions. It starts at 0 or, given a
    `window`, at p − window + 1. It ends at p or, with `look_ahead`, at the last position of the
    row's span. Given `softcap`, scores are capped before the softmax.

    `relative` goes with a window, and no look ahead. Its row d is as wide as the queries, and is
    added to the keys that lie d positions back.
  }];
  let arguments = (ins Hir_RowsType:$rows, Hir_PlainRows:$queries, Hir_CacheType:$cache,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$window,
                       OptionalAttr<F32Attr>:$softcap, UnitAttr:$lookAhead,
                       Optional<Hir_PlainConstant>:$relative);
  let results = (outs Hir_PlainRows:$result);
  let assemblyFormat = [{
    $rows `,` $queries `,` $cache
    oilist(`window` $window | `softcap` $softcap | `look_ahead` $lookAhead)
    attr-dict `:` type($queries) `,` qualified(type($cache))
    (`relative` $relative^ `:` type($relative))?
  }];
}

//===-- Fused form --------------------------------------------------------------------------===//

def Hir_DispatchOp : Hir_Op<"dispatch"> {
  let summary = "Runs a kernel over a set of rows";
  let description = [{
    A kernel is a private function that takes `rows` and then `inputs`. It holds either ops that
    work on one row at a time, or one anchor with the ops that are fused to it. Expert matmuls
    that differ only in their weights count as one.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Hir_RowsType:$rows,
                       Variadic<AnyTypeOf<[Hir_Tensor, Hir_CacheType]>>:$inputs);
  let results = (outs Variadic<AnyTypeOf<[Hir_RowTensor, Hir_CacheType]>>:$results);
  let assemblyFormat = [{
    $kernel `[` $rows `]` `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)
  }];
}

#endif
