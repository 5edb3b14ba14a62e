// Negative padding, strides, and start indices that must be clamped.
func.func @main() {
  %i = stablehlo.iota dim = 0 : tensor<6xi32>
  %x = stablehlo.reshape %i : (tensor<6xi32>) -> tensor<2x3xi32>
  %nine = stablehlo.constant dense<9> : tensor<i32>
  %back = stablehlo.constant dense<-4> : tensor<i32>
  %pad = stablehlo.pad %x, %nine, low = [0, -1], high = [-1, 1], interior = [0, 1] : (tensor<2x3xi32>, tensor<i32>) -> tensor<1x5xi32>
  %pad_is = stablehlo.constant dense<[[9, 1, 9, 2, 9]]> : tensor<1x5xi32>
  stablehlo.custom_call @check.expect_eq(%pad, %pad_is) : (tensor<1x5xi32>, tensor<1x5xi32>) -> ()
  %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xi32>) -> tensor<3x2xi32>
  %r = stablehlo.reverse %t, dims = [1] : tensor<3x2xi32>
  %cut = stablehlo.slice %r [0:3:2, 0:1] : (tensor<3x2xi32>) -> tensor<2x1xi32>
  %both = stablehlo.concatenate %cut, %x, dim = 1 : (tensor<2x1xi32>, tensor<2x3xi32>) -> tensor<2x4xi32>
  %both_is = stablehlo.constant dense<[[3, 0, 1, 2], [5, 3, 4, 5]]> : tensor<2x4xi32>
  stablehlo.custom_call @check.expect_eq(%both, %both_is) : (tensor<2x4xi32>, tensor<2x4xi32>) -> ()
  %part = stablehlo.dynamic_slice %x, %nine, %back, sizes = [1, 2] : (tensor<2x3xi32>, tensor<i32>, tensor<i32>) -> tensor<1x2xi32>
  %put = stablehlo.dynamic_update_slice %x, %part, %back, %nine : (tensor<2x3xi32>, tensor<1x2xi32>, tensor<i32>, tensor<i32>) -> tensor<2x3xi32>
  %put_is = stablehlo.constant dense<[[0, 3, 4], [3, 4, 5]]> : tensor<2x3xi32>
  stablehlo.custom_call @check.expect_eq(%put, %put_is) : (tensor<2x3xi32>, tensor<2x3xi32>) -> ()
  return
}
