// The Collatz sequence of 27 takes 111 steps. The loop records the first eight of its terms.
func.func @main() -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %start = stablehlo.constant dense<27> : tensor<i32>
  %empty = stablehlo.constant dense<0> : tensor<9xi32>
  %end:3 = stablehlo.while(%n = %start, %i = %zero, %terms = %empty) : tensor<i32>, tensor<i32>, tensor<9xi32>
  cond {
    %more = stablehlo.compare NE, %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %parity = stablehlo.and %n, %one : tensor<i32>
    %next = "stablehlo.case"(%parity) ({
      %half = stablehlo.divide %n, %two : tensor<i32>
      stablehlo.return %half : tensor<i32>
    }, {
      %triple = stablehlo.multiply %n, %three : tensor<i32>
      %even = stablehlo.add %triple, %one : tensor<i32>
      stablehlo.return %even : tensor<i32>
    }) : (tensor<i32>) -> tensor<i32>
    %term = stablehlo.reshape %next : (tensor<i32>) -> tensor<1xi32>
    // Later starts are clamped, so the last term ends up in the last place.
    %more = stablehlo.dynamic_update_slice %terms, %term, %i : (tensor<9xi32>, tensor<1xi32>, tensor<i32>) -> tensor<9xi32>
    %count = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %count, %more : tensor<i32>, tensor<i32>, tensor<9xi32>
  }
  %steps = stablehlo.constant dense<111> : tensor<i32>
  %first = stablehlo.constant dense<[82, 41, 124, 62, 31, 94, 47, 142, 1]> : tensor<9xi32>
  stablehlo.custom_call @check.expect_eq(%end#1, %steps) : (tensor<i32>, tensor<i32>) -> ()
  stablehlo.custom_call @check.expect_eq(%end#2, %first) : (tensor<9xi32>, tensor<9xi32>) -> ()
  return %end#1 : tensor<i32>
}
