// scores = fc2(relu(fc1(features))) + prior, for any number of rows.

module attributes {hir.output = "scores"} {
  func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> tensor<?x3xf32> {
    %features = hir.input %rows "features" -> tensor<?x4xf32>
    %prior = hir.input %rows "prior" -> tensor<?x3xf32>

    %w1 = hir.weight "fc1.weight" : tensor<16x4xf32>
    %b1 = hir.weight "fc1.bias" : tensor<16xf32>
    %0 = hir.matmul %features, %w1 : (tensor<?x4xf32>, tensor<16x4xf32>) -> tensor<?x16xf32>
    %1 = hir.add %0, %b1 : tensor<?x16xf32>, tensor<16xf32>
    %hidden = hir.activation relu %1 : tensor<?x16xf32>

    %w2 = hir.weight "fc2.weight" : tensor<3x16xf32>
    %2 = hir.matmul %hidden, %w2 : (tensor<?x16xf32>, tensor<3x16xf32>) -> tensor<?x3xf32>
    %scores = hir.add %2, %prior : tensor<?x3xf32>, tensor<?x3xf32>
    return %scores : tensor<?x3xf32>
  }
}
