// XLA's digamma is NaN at every pole, where TensorFlow's is minus infinity at 0.
func.func @main() {
  %x = stablehlo.constant dense<[0.0, -1.0, 1.0]> : tensor<3xf32>
  %y = chlo.digamma %x : tensor<3xf32> -> tensor<3xf32>
  %nan = stablehlo.compare NE, %y, %y : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xi1>
  %nan_is = stablehlo.constant dense<[true, true, false]> : tensor<3xi1>
  stablehlo.custom_call @check.expect_eq(%nan, %nan_is) : (tensor<3xi1>, tensor<3xi1>) -> ()
  return
}
