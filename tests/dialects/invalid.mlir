// Breaks each rule of each verifier.
// RUN: rlx-opt %s --split-input-file --verify-diagnostics

func.func @element_type(%x: tensor<?x4xf16>) {
  // expected-error@+1 {{must be unencoded row or constant tensor}}
  %y = hir.activation tanh %x : tensor<?x4xf16>
  return
}

// -----

func.func @dynamic_width(%x: tensor<?x?xf32>) {
  // expected-error@+1 {{must be unencoded row or constant tensor}}
  %y = hir.activation tanh %x : tensor<?x?xf32>
  return
}

// -----

func.func @encoded_operand(%x: tensor<?x4xf32, #hir.encoding<f16>>) {
  // expected-error@+1 {{must be unencoded row or constant tensor}}
  %y = hir.activation tanh %x : tensor<?x4xf32, #hir.encoding<f16>>
  return
}

// -----

func.func @weight_of_rows() {
  // expected-error@+1 {{must be unencoded constant tensor}}
  %y = hir.weight "w" stored<f32> : tensor<?x4xf32>
  return
}

// -----

func.func @empty_weight() {
  // expected-error@+1 {{must be unencoded constant tensor}}
  %y = hir.weight "w" stored<f32> : tensor<0x4xf32>
  return
}

// -----

func.func @scalar_rank() {
  // expected-error@+1 {{result must have rank 0}}
  %y = hir.scalar 1.0 : tensor<1xf32>
  return
}

// -----

func.func @stack_rank(%w: tensor<2x4xf32>) {
  // expected-error@+1 {{result must have rank 2}}
  %y = hir.stack %w, %w : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<16xf32>
  return
}

// -----

func.func @stack_part_rank(%w: tensor<4xf32>) {
  // expected-error@+1 {{each part must have rank 2}}
  %y = hir.stack %w, %w : (tensor<4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @stack_width(%w: tensor<2x4xf32>) {
  // expected-error@+1 {{each part must be 3 wide, not 4}}
  %y = hir.stack %w, %w : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @stack_rows(%w: tensor<2x4xf32>) {
  // expected-error@+1 {{result must have 4 rows}}
  %y = hir.stack %w, %w : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<5x4xf32>
  return
}

// -----

func.func @add_width(%a: tensor<?x4xf32>, %b: tensor<3xf32>) {
  // expected-error@+1 {{cannot apply}}
  %y = hir.add %a, %b : tensor<?x4xf32>, tensor<3xf32>
  return
}

// -----

func.func @add_rows_to_constant(%a: tensor<4xf32>, %b: tensor<?x4xf32>) {
  // expected-error@+1 {{cannot apply}}
  %y = hir.add %a, %b : tensor<4xf32>, tensor<?x4xf32>
  return
}

// -----

func.func @mul_width(%a: tensor<?x4xf32>, %b: tensor<?x2xf32>) {
  // expected-error@+1 {{cannot apply}}
  %y = hir.mul %a, %b : tensor<?x4xf32>, tensor<?x2xf32>
  return
}

// -----

func.func @mul_matrix_by_vector(%a: tensor<2x4xf32>, %b: tensor<2xf32>) {
  // expected-error@+1 {{cannot apply}}
  %y = hir.mul %a, %b : tensor<2x4xf32>, tensor<2xf32>
  return
}

// -----

func.func @softcap_zero(%x: tensor<?x4xf32>) {
  // expected-error@+1 {{cap must be positive and finite}}
  %y = hir.softcap %x cap 0.0 : tensor<?x4xf32>
  return
}

// -----

func.func @embedding_rank(%rows: !hir.rows, %t: tensor<4xf32>) {
  // expected-error@+1 {{table must have rank 2}}
  %y = hir.embedding %rows, %t : tensor<4xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @embedding_width(%rows: !hir.rows, %t: tensor<8x3xf32>) {
  // expected-error@+1 {{result must be 3 wide, not 4}}
  %y = hir.embedding %rows, %t : tensor<8x3xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @norm_epsilon(%x: tensor<?x4xf32>, %g: tensor<4xf32>) {
  // expected-error@+1 {{epsilon must be finite and not negative}}
  %y = hir.rms_norm %x, %g epsilon -1.0 : tensor<?x4xf32>, tensor<4xf32>
  return
}

// -----

func.func @norm_gain_rank(%x: tensor<?x4xf32>, %g: tensor<1x4xf32>) {
  // expected-error@+1 {{gain must have rank 1}}
  %y = hir.rms_norm %x, %g epsilon 0.0 : tensor<?x4xf32>, tensor<1x4xf32>
  return
}

// -----

func.func @norm_pieces(%x: tensor<?x4xf32>, %g: tensor<3xf32>) {
  // expected-error@+1 {{width of input must be a multiple of 3}}
  %y = hir.rms_norm %x, %g epsilon 0.0 : tensor<?x4xf32>, tensor<3xf32>
  return
}

// -----

func.func @rotation_width(%rows: !hir.rows) {
  // expected-error@+1 {{result must be 2 wide, not 4}}
  %y = hir.rotation %rows array<f32: 1.0> -> tensor<?x4xf32>
  return
}

// -----

func.func @rope_no_head(%x: tensor<?x4xf32>, %r: tensor<?x2xf32>) {
  // expected-error@+1 {{whose value is positive}}
  %y = hir.rope %x, %r head 0 : tensor<?x4xf32>, tensor<?x2xf32>
  return
}

// -----

func.func @rope_wide_rotation(%x: tensor<?x4xf32>, %r: tensor<?x4xf32>) {
  // expected-error@+1 {{rotation must not be wider than a head}}
  %y = hir.rope %x, %r head 2 : tensor<?x4xf32>, tensor<?x4xf32>
  return
}

// -----

func.func @rope_odd_rotation(%x: tensor<?x4xf32>, %r: tensor<?x3xf32>) {
  // expected-error@+1 {{width of rotation must be a multiple of 2}}
  %y = hir.rope %x, %r head 4 : tensor<?x4xf32>, tensor<?x3xf32>
  return
}

// -----

func.func @rope_heads(%x: tensor<?x4xf32>, %r: tensor<?x2xf32>) {
  // expected-error@+1 {{width of input must be a multiple of 3}}
  %y = hir.rope %x, %r head 3 : tensor<?x4xf32>, tensor<?x2xf32>
  return
}

// -----

func.func @slice_before_start(%x: tensor<?x4xf32>) {
  // expected-error@+1 {{whose value is non-negative}}
  %y = hir.slice %x at -1 : tensor<?x4xf32> -> tensor<?x2xf32>
  return
}

// -----

func.func @slice_past_end(%x: tensor<?x4xf32>) {
  // expected-error@+1 {{reaches past the input's last column}}
  %y = hir.slice %x at 3 : tensor<?x4xf32> -> tensor<?x2xf32>
  return
}

// -----

func.func @pick_constant(%rows: !hir.rows, %w: tensor<2x4xf32>) {
  // expected-error@+1 {{must be unencoded row tensor}}
  %y = hir.pick %rows, %w : tensor<2x4xf32>
  return
}

// -----

func.func @encode_to_nothing(%x: tensor<?x4xf32>) {
  // expected-error@+1 {{result must have an encoding}}
  %y = hir.encode %x : tensor<?x4xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @encode_shape(%x: tensor<?x4xf32>) {
  // expected-error@+1 {{must keep the shape}}
  %y = hir.encode %x : tensor<?x4xf32> -> tensor<?x2xf32, #hir.encoding<f16>>
  return
}

// -----

func.func @encode_rank(%x: tensor<4xf32>) {
  // expected-error@+1 {{input must have rank 2}}
  %y = hir.encode %x : tensor<4xf32> -> tensor<4xf32, #hir.encoding<f16>>
  return
}

// -----

func.func @cache_width(%rows: !hir.rows, %x: tensor<?x4xf32>) {
  // expected-error@+1 {{keys must be 2 wide, not 4}}
  %y = hir.cache %rows, %x, %x : tensor<?x4xf32> -> !hir.cache<1, 2, f32>
  return
}

// -----

func.func @cache_without_heads(%rows: !hir.rows, %x: tensor<?x4xf32>) {
  // expected-error@+1 {{head count and head size must be positive}}
  %y = hir.cache %rows, %x, %x : tensor<?x4xf32> -> !hir.cache<0, 2, f32>
  return
}

// -----

func.func @matmul_encodings(%x: tensor<?x4xf32>, %w: tensor<4x4xf32, #hir.encoding<f16>>) {
  // expected-error@+1 {{input and weight must have the same encoding}}
  %y = hir.matmul %x, %w : (tensor<?x4xf32>, tensor<4x4xf32, #hir.encoding<f16>>)
      -> tensor<?x4xf32>
  return
}

// -----

func.func @matmul_rank(%x: tensor<?x4xf32>, %w: tensor<4xf32>) {
  // expected-error@+1 {{weight must have rank 2}}
  %y = hir.matmul %x, %w : (tensor<?x4xf32>, tensor<4xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @matmul_inputs(%x: tensor<?x4xf32>, %w: tensor<4x3xf32>) {
  // expected-error@+1 {{input must be 3 wide, not 4}}
  %y = hir.matmul %x, %w : (tensor<?x4xf32>, tensor<4x3xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @matmul_outputs(%x: tensor<?x4xf32>, %w: tensor<2x4xf32>) {
  // expected-error@+1 {{result must be 2 wide, not 4}}
  %y = hir.matmul %x, %w : (tensor<?x4xf32>, tensor<2x4xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @attention_groups(%rows: !hir.rows, %q: tensor<?x6xf32>, %c: !hir.cache<2, 2, f32>) {
  // expected-error@+1 {{width of queries must be a multiple of 4}}
  %y = hir.attention %rows, %q, %c : tensor<?x6xf32>, !hir.cache<2, 2, f32>
  return
}

// -----

func.func @attention_window(%rows: !hir.rows, %q: tensor<?x4xf32>, %c: !hir.cache<2, 2, f32>) {
  // expected-error@+1 {{whose value is positive}}
  %y = hir.attention %rows, %q, %c window 0 : tensor<?x4xf32>, !hir.cache<2, 2, f32>
  return
}

// -----

func.func @attention_softcap(%rows: !hir.rows, %q: tensor<?x4xf32>, %c: !hir.cache<2, 2, f32>) {
  // expected-error@+1 {{softcap must be positive and finite}}
  %y = hir.attention %rows, %q, %c softcap -1.0 : tensor<?x4xf32>, !hir.cache<2, 2, f32>
  return
}

// -----

func.func @dispatch_to_nothing(%rows: !hir.rows) {
  // expected-error@+1 {{names no function: @absent}}
  %y = hir.dispatch @absent[%rows] () : () -> tensor<?x4xf32>
  return
}

// -----

func.func @dispatch_type(%rows: !hir.rows) {
  // expected-error@+1 {{does not match the kernel's type}}
  %y = hir.dispatch @dispatch_type[%rows] () : () -> tensor<?x4xf32>
  return
}

// -----

// expected-error@+1 {{a cache must hold floats}}
func.func private @quantized_cache(!hir.cache<2, 2, q8>)

// -----

func.func @literal_size() {
  // expected-error@+1 {{result must have 1 numbers, not 4}}
  %y = hir.literal array<f32: 1.0> -> tensor<4xf32>
  return
}

// -----

func.func @permute_order(%w: tensor<2x4xf32>) {
  // expected-error@+1 {{order must name each of the view's dimensions once}}
  %y = hir.permute %w view [2, 4] order [1, 1] : tensor<2x4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @permute_view(%w: tensor<2x4xf32>) {
  // expected-error@+1 {{input must have 6 numbers, not 8}}
  %y = hir.permute %w view [2, 3] order [1, 0] : tensor<2x4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @product_result(%w: tensor<2x4xf32>) {
  // expected-error@+1 {{result must be 2 wide, not 4}}
  %y = hir.product %w, %w : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @softplus_of_rows(%x: tensor<?x4xf32>) {
  // expected-error@+1 {{softplus is for constants only}}
  %y = hir.activation softplus %x : tensor<?x4xf32>
  return
}

// -----

func.func @broadcast_width(%rows: !hir.rows, %v: tensor<4xf32>) {
  // expected-error@+1 {{vector must be 3 wide, not 4}}
  %y = hir.broadcast %rows, %v : tensor<4xf32> -> tensor<?x3xf32>
  return
}

// -----

func.func @odd_grid(%rows: !hir.rows) {
  // expected-error@+1 {{a grid needs an even number of frequencies}}
  %y = hir.rotation %rows array<f32: 1.0> grid -> tensor<?x2xf32>
  return
}

// -----

func.func @gather_width(%rows: !hir.rows, %x: tensor<?x4xf32>) {
  // expected-error@+1 {{width of result must be a multiple of 4}}
  %y = hir.gather %rows, %x from 0 : tensor<?x4xf32> -> tensor<?x6xf32>
  return
}

// -----

func.func @convolve_shape(%x: tensor<?x4xf32>, %w: tensor<2x4xf32>) {
  // expected-error@+1 {{needs three positive sizes}}
  %y = hir.convolve %x, %w shape [4, 1] window [1, 2] strides [1, 1] padding 0
      : (tensor<?x4xf32>, tensor<2x4xf32>) -> tensor<?x12xf32>
  return
}

// -----

func.func @convolve_window(%x: tensor<?x4xf32>, %w: tensor<2x4xf32>) {
  // expected-error@+1 {{window must fit in the padded input}}
  %y = hir.convolve %x, %w shape [1, 4, 1] window [2, 1] strides [1, 1] padding 0
      : (tensor<?x4xf32>, tensor<2x4xf32>) -> tensor<?x12xf32>
  return
}

// -----

func.func @convolve_filter(%x: tensor<?x4xf32>, %w: tensor<2x4xf32>) {
  // expected-error@+1 {{filter must have 12 numbers, not 8}}
  %y = hir.convolve %x, %w shape [1, 4, 1] window [1, 3] strides [1, 1] padding 0
      : (tensor<?x4xf32>, tensor<2x4xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @convolve_result(%x: tensor<?x4xf32>, %w: tensor<2x4xf32>) {
  // expected-error@+1 {{result must be 12 wide, not 8}}
  %y = hir.convolve %x, %w shape [1, 4, 1] window [1, 2] strides [1, 1] padding 0
      : (tensor<?x4xf32>, tensor<2x4xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @route_bias(%x: tensor<?x4xf32>, %b: tensor<3xf32>, %s: tensor<4xf32>) {
  // expected-error@+1 {{bias must be 4 wide, not 3}}
  %y = hir.route plain %x, %b, %s groups 1 kept 1
      : (tensor<?x4xf32>, tensor<3xf32>, tensor<4xf32>) -> tensor<?x2xf32>
  return
}

// -----

func.func @route_groups(%x: tensor<?x4xf32>, %b: tensor<4xf32>, %s: tensor<4xf32>) {
  // expected-error@+1 {{width of scores must be a multiple of 3}}
  %y = hir.route plain %x, %b, %s groups 3 kept 1
      : (tensor<?x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<?x2xf32>
  return
}

// -----

func.func @route_kept(%x: tensor<?x4xf32>, %b: tensor<4xf32>, %s: tensor<4xf32>) {
  // expected-error@+1 {{only of two experts or more}}
  %y = hir.route plain %x, %b, %s groups 4 kept 2
      : (tensor<?x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<?x2xf32>
  return
}

// -----

func.func @route_chosen(%x: tensor<?x4xf32>, %b: tensor<4xf32>, %s: tensor<4xf32>) {
  // expected-error@+1 {{chooses more experts than the kept groups have}}
  %y = hir.route plain %x, %b, %s groups 2 kept 1
      : (tensor<?x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<?x6xf32>
  return
}

// -----

func.func @expert_input(%x: tensor<?x5xf32>, %w: tensor<6x4xf32>, %r: tensor<?x4xf32>) {
  // expected-error@+1 {{input must be 8 wide, not 5}}
  %y = hir.expert_matmul %x, %w, %r experts 3
      : (tensor<?x5xf32>, tensor<6x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @expert_count(%x: tensor<?x4xf32>, %w: tensor<6x4xf32>, %r: tensor<?x4xf32>) {
  // expected-error@+1 {{weight must have equally many rows for each expert}}
  %y = hir.expert_matmul %x, %w, %r experts 4
      : (tensor<?x4xf32>, tensor<6x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @expert_result(%x: tensor<?x8xf32>, %w: tensor<6x4xf32>, %r: tensor<?x4xf32>) {
  // expected-error@+1 {{result must be 4 wide, not 2}}
  %y = hir.expert_matmul %x, %w, %r experts 3
      : (tensor<?x8xf32>, tensor<6x4xf32>, tensor<?x4xf32>) -> tensor<?x2xf32>
  return
}

// -----

func.func @combine_input(%x: tensor<?x4xf32>) {
  // expected-error@+1 {{input must be 6 wide, not 4}}
  %y = hir.combine %x, %x : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x3xf32>
  return
}

// -----

func.func @relative_window(%rows: !hir.rows, %q: tensor<?x4xf32>, %c: !hir.cache<2, 2, f32>,
    %w: tensor<2x4xf32>) {
  // expected-error@+1 {{relative needs a row for each position of a window}}
  %y = hir.attention %rows, %q, %c window 3 : tensor<?x4xf32>, !hir.cache<2, 2, f32>
      relative %w : tensor<2x4xf32>
  return
}
