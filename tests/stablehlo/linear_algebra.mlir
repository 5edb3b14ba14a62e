// Both Cholesky factors, and triangular solves on either side. 9 marks what must not be read.
func.func @main() {
  %a = stablehlo.constant dense<[[4.0, 2.0], [9.0, 10.0]]> : tensor<2x2xf32>
  %u = stablehlo.cholesky %a, lower = false : tensor<2x2xf32>
  %u_is = stablehlo.constant dense<[[2.0, 1.0], [0.0, 3.0]]> : tensor<2x2xf32>
  stablehlo.custom_call @check.expect_close(%u, %u_is) : (tensor<2x2xf32>, tensor<2x2xf32>) -> ()
  %t = stablehlo.transpose %a, dims = [1, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %l = stablehlo.cholesky %t, lower = true : tensor<2x2xf32>
  %l_is = stablehlo.constant dense<[[2.0, 0.0], [1.0, 3.0]]> : tensor<2x2xf32>
  stablehlo.custom_call @check.expect_close(%l, %l_is) : (tensor<2x2xf32>, tensor<2x2xf32>) -> ()
  %b = stablehlo.constant dense<[[1.0, 5.0]]> : tensor<1x2xf32>
  %x = "stablehlo.triangular_solve"(%a, %b) <{left_side = false, lower = false, transpose_a = #stablehlo<transpose NO_TRANSPOSE>, unit_diagonal = true}> : (tensor<2x2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
  %x_is = stablehlo.constant dense<[[1.0, 3.0]]> : tensor<1x2xf32>
  stablehlo.custom_call @check.expect_close(%x, %x_is) : (tensor<1x2xf32>, tensor<1x2xf32>) -> ()
  %c = stablehlo.constant dense<[[(0.0, 1.0), (1.0, 1.0)], [(9.0, 9.0), (2.0, 0.0)]]> : tensor<2x2xcomplex<f32>>
  %d = stablehlo.constant dense<[[(0.0, 1.0)], [(1.0, 3.0)]]> : tensor<2x1xcomplex<f32>>
  %y = "stablehlo.triangular_solve"(%c, %d) <{left_side = true, lower = false, transpose_a = #stablehlo<transpose TRANSPOSE>, unit_diagonal = false}> : (tensor<2x2xcomplex<f32>>, tensor<2x1xcomplex<f32>>) -> tensor<2x1xcomplex<f32>>
  %y_is = stablehlo.constant dense<[[(1.0, 0.0)], [(0.0, 1.0)]]> : tensor<2x1xcomplex<f32>>
  stablehlo.custom_call @check.expect_close(%y, %y_is) : (tensor<2x1xcomplex<f32>>, tensor<2x1xcomplex<f32>>) -> ()
  return
}
