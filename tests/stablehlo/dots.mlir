// A reversed and dilated convolution, a batched dot, and a normalization.
func.func @main() {
  %x = stablehlo.constant dense<[[[1.0, 2.0, 3.0]]]> : tensor<1x1x3xf32>
  %w = stablehlo.constant dense<[[[10.0]], [[1.0]]]> : tensor<2x1x1xf32>
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[0, i, o]->[f, b, 0], window = {stride = [2], pad = [[1, 0]], lhs_dilate = [2], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x1x3xf32>, tensor<2x1x1xf32>) -> tensor<1x1x3xf32>
  %y_is = stablehlo.constant dense<[[[10.0, 20.0, 30.0]]]> : tensor<1x1x3xf32>
  stablehlo.custom_call @check.expect_eq(%y, %y_is) : (tensor<1x1x3xf32>, tensor<1x1x3xf32>) -> ()
  %d = stablehlo.dot_general %x, %y, batching_dims = [1] x [0], contracting_dims = [2] x [2], precision = [DEFAULT, HIGHEST] : (tensor<1x1x3xf32>, tensor<1x1x3xf32>) -> tensor<1x1x1xf32>
  %d_is = stablehlo.constant dense<140.0> : tensor<1x1x1xf32>
  stablehlo.custom_call @check.expect_eq(%d, %d_is) : (tensor<1x1x1xf32>, tensor<1x1x1xf32>) -> ()
  %two = stablehlo.constant dense<2.0> : tensor<1xf32>
  %n:3 = "stablehlo.batch_norm_training"(%x, %two, %two) {epsilon = 0.33333334 : f32, feature_index = 1 : i64} : (tensor<1x1x3xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<1x1x3xf32>, tensor<1xf32>, tensor<1xf32>)
  %n_0_is = stablehlo.constant dense<[[[0.0, 2.0, 4.0]]]> : tensor<1x1x3xf32>
  stablehlo.custom_call @check.expect_close(%n#0, %n_0_is) : (tensor<1x1x3xf32>, tensor<1x1x3xf32>) -> ()
  return
}
