// A gather clamps its start indices; a scatter drops out-of-bounds elements.
func.func @main() {
  %x = stablehlo.constant dense<[[0, 1, 2], [3, 4, 5]]> : tensor<2x3xi32>
  %at = stablehlo.constant dense<[[2], [-1]]> : tensor<2x1xi64>
  %taken = "stablehlo.gather"(%x, %at) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 1, 2>}> : (tensor<2x3xi32>, tensor<2x1xi64>) -> tensor<2x2xi32>
  %taken_is = stablehlo.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  stablehlo.custom_call @check.expect_eq(%taken, %taken_is) : (tensor<2x2xi32>, tensor<2x2xi32>) -> ()
  %put = "stablehlo.scatter"(%x, %at, %taken) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %r = stablehlo.add %p, %q : tensor<i32>
    stablehlo.return %r : tensor<i32>
  }) : (tensor<2x3xi32>, tensor<2x1xi64>, tensor<2x2xi32>) -> tensor<2x3xi32>
  %put_is = stablehlo.constant dense<[[4, 1, 3], [3, 4, 5]]> : tensor<2x3xi32>
  stablehlo.custom_call @check.expect_eq(%put, %put_is) : (tensor<2x3xi32>, tensor<2x3xi32>) -> ()
  return
}
