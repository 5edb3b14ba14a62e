// Shifts past the width, bit casts between sizes, and rounding.
func.func @main() {
  %x = stablehlo.constant dense<[1, -8, 256]> : tensor<3xi32>
  %n = stablehlo.constant dense<[31, 40, -1]> : tensor<3xi32>
  %left = stablehlo.shift_left %x, %n : tensor<3xi32>
  %left_is = stablehlo.constant dense<[-2147483648, 0, 0]> : tensor<3xi32>
  stablehlo.custom_call @check.expect_eq(%left, %left_is) : (tensor<3xi32>, tensor<3xi32>) -> ()
  %right = stablehlo.shift_right_arithmetic %x, %n : tensor<3xi32>
  %right_is = stablehlo.constant dense<[0, -1, 0]> : tensor<3xi32>
  stablehlo.custom_call @check.expect_eq(%right, %right_is) : (tensor<3xi32>, tensor<3xi32>) -> ()
  %zeros = stablehlo.count_leading_zeros %x : tensor<3xi32>
  %zeros_is = stablehlo.constant dense<[31, 0, 23]> : tensor<3xi32>
  stablehlo.custom_call @check.expect_eq(%zeros, %zeros_is) : (tensor<3xi32>, tensor<3xi32>) -> ()
  %halves = stablehlo.bitcast_convert %x : (tensor<3xi32>) -> tensor<3x2xui16>
  %halves_is = stablehlo.constant dense<"0x01000000F8FFFFFF00010000"> : tensor<3x2xui16>
  stablehlo.custom_call @check.expect_eq(%halves, %halves_is) : (tensor<3x2xui16>, tensor<3x2xui16>) -> ()
  %whole = stablehlo.bitcast_convert %halves : (tensor<3x2xui16>) -> tensor<3xi32>
  %whole_is = stablehlo.constant dense<[1, -8, 256]> : tensor<3xi32>
  stablehlo.custom_call @check.expect_eq(%whole, %whole_is) : (tensor<3xi32>, tensor<3xi32>) -> ()
  %f = stablehlo.constant dense<[0.49999997, -2.5, 1.0e+5, 1.00146484375]> : tensor<4xf32>
  %round = stablehlo.round_nearest_afz %f : tensor<4xf32>
  %round_is = stablehlo.constant dense<[0.0, -3.0, 1.0e+5, 1.0]> : tensor<4xf32>
  stablehlo.custom_call @check.expect_eq(%round, %round_is) : (tensor<4xf32>, tensor<4xf32>) -> ()
  %short = stablehlo.reduce_precision %f, format = e5m10 : tensor<4xf32>
  %short_is = stablehlo.constant dense<[0.5, -2.5, 0x7F800000, 1.001953125]> : tensor<4xf32>
  stablehlo.custom_call @check.expect_eq(%short, %short_is) : (tensor<4xf32>, tensor<4xf32>) -> ()
  %odd = stablehlo.constant dense<[0x7FC00000, 0xFFC00000, 5.0]> : tensor<3xf32>
  %bare = stablehlo.reduce_precision %odd, format = e8m0 : tensor<3xf32>
  %bare_is = stablehlo.constant dense<[0x7F800000, 0x7F800000, 4.0]> : tensor<3xf32>
  stablehlo.custom_call @check.expect_eq(%bare, %bare_is) : (tensor<3xf32>, tensor<3xf32>) -> ()
  %base = stablehlo.constant dense<[3, 1]> : tensor<2xui8>
  %power = stablehlo.constant dense<[129, 200]> : tensor<2xui8>
  %raised = stablehlo.power %base, %power : tensor<2xui8>
  %raised_is = stablehlo.constant dense<[3, 1]> : tensor<2xui8>
  stablehlo.custom_call @check.expect_eq(%raised, %raised_is) : (tensor<2xui8>, tensor<2xui8>) -> ()
  %h = stablehlo.constant dense<[1.0, -0.0]> : tensor<2xbf16>
  %to = stablehlo.constant dense<[2.0, -1.0]> : tensor<2xbf16>
  %next = chlo.next_after %h, %to : tensor<2xbf16>, tensor<2xbf16> -> tensor<2xbf16>
  %next_is = stablehlo.constant dense<[0x3F81, 0x8001]> : tensor<2xbf16>
  stablehlo.custom_call @check.expect_eq(%next, %next_is) : (tensor<2xbf16>, tensor<2xbf16>) -> ()
  return
}
