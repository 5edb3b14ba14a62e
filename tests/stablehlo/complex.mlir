// Complex constants, arithmetic, a reduction and a Fourier transform.
func.func @main() {
  %z = stablehlo.constant dense<[(1.0, 2.0), (3.0, -1.0), (0.0, 1.0), (2.0, 0.0)]> : tensor<4xcomplex<f32>>
  %i = stablehlo.constant dense<(0.0, 1.0)> : tensor<4xcomplex<f32>>
  %turned = stablehlo.multiply %z, %i : tensor<4xcomplex<f32>>
  %re = stablehlo.real %turned : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
  %re_is = stablehlo.constant dense<[-2.0, 1.0, -1.0, 0.0]> : tensor<4xf32>
  stablehlo.custom_call @check.expect_eq(%re, %re_is) : (tensor<4xf32>, tensor<4xf32>) -> ()
  %one = stablehlo.constant dense<(1.0, 0.0)> : tensor<complex<f32>>
  %product = stablehlo.reduce(%z init: %one) applies stablehlo.multiply across dimensions = [0] : (tensor<4xcomplex<f32>>, tensor<complex<f32>>) -> tensor<complex<f32>>
  %product_is = stablehlo.constant dense<(-10.0, 10.0)> : tensor<complex<f32>>
  stablehlo.custom_call @check.expect_eq(%product, %product_is) : (tensor<complex<f32>>, tensor<complex<f32>>) -> ()
  %spectrum = stablehlo.fft %z, type = FFT, length = [4] : (tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>>
  %spectrum_is = stablehlo.constant dense<[(6.0, 2.0), (0.0, 0.0), (-4.0, 4.0), (2.0, 2.0)]> : tensor<4xcomplex<f32>>
  stablehlo.custom_call @check.expect_eq(%spectrum, %spectrum_is) : (tensor<4xcomplex<f32>>, tensor<4xcomplex<f32>>) -> ()
  return
}
