// A non-commutative reducer, dilated windows, ties, and a sort.
func.func @main() {
  %x = stablehlo.constant dense<[0, 7, 0, 7, 2]> : tensor<5xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %last = stablehlo.reduce(%x init: %one) across dimensions = [0] : (tensor<5xi32>, tensor<i32>) -> tensor<i32>
  reducer(%p: tensor<i32>, %q: tensor<i32>) {
    %blank = stablehlo.compare EQ, %q, %zero, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %r = stablehlo.select %blank, %p, %q : tensor<i1>, tensor<i32>
    stablehlo.return %r : tensor<i32>
  }
  %last_is = stablehlo.constant dense<2> : tensor<i32>
  stablehlo.custom_call @check.expect_eq(%last, %last_is) : (tensor<i32>, tensor<i32>) -> ()
  %sum = stablehlo.reduce(%x init: %one) applies stablehlo.add across dimensions = [0] : (tensor<5xi32>, tensor<i32>) -> tensor<i32>
  %sum_is = stablehlo.constant dense<17> : tensor<i32>
  stablehlo.custom_call @check.expect_eq(%sum, %sum_is) : (tensor<i32>, tensor<i32>) -> ()
  %sums = "stablehlo.reduce_window"(%x, %zero) <{window_dimensions = array<i64: 2>, window_strides = array<i64: 3>, base_dilations = array<i64: 2>, window_dilations = array<i64: 2>, padding = dense<[[0, 1]]> : tensor<1x2xi64>}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %r = stablehlo.add %p, %q : tensor<i32>
    stablehlo.return %r : tensor<i32>
  }) : (tensor<5xi32>, tensor<i32>) -> tensor<3xi32>
  %sums_is = stablehlo.constant dense<[7, 0, 9]> : tensor<3xi32>
  stablehlo.custom_call @check.expect_eq(%sums, %sums_is) : (tensor<3xi32>, tensor<3xi32>) -> ()
  %back = "stablehlo.select_and_scatter"(%x, %sums, %one) <{window_dimensions = array<i64: 3>}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %r = stablehlo.compare GE, %p, %q : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }, {
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %r = stablehlo.add %p, %q : tensor<i32>
    stablehlo.return %r : tensor<i32>
  }) : (tensor<5xi32>, tensor<3xi32>, tensor<i32>) -> tensor<5xi32>
  %back_is = stablehlo.constant dense<[1, 8, 1, 10, 1]> : tensor<5xi32>
  stablehlo.custom_call @check.expect_eq(%back, %back_is) : (tensor<5xi32>, tensor<5xi32>) -> ()
  %down = "stablehlo.sort"(%x) <{dimension = 0 : i64}> ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %r = stablehlo.compare GT, %p, %q : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }) : (tensor<5xi32>) -> tensor<5xi32>
  %down_is = stablehlo.constant dense<[7, 7, 2, 0, 0]> : tensor<5xi32>
  stablehlo.custom_call @check.expect_eq(%down, %down_is) : (tensor<5xi32>, tensor<5xi32>) -> ()
  %top, %where = chlo.top_k(%x, k = 3) : tensor<5xi32> -> (tensor<3xi32>, tensor<3xi32>)
  %where_is = stablehlo.constant dense<[1, 3, 4]> : tensor<3xi32>
  stablehlo.custom_call @check.expect_eq(%where, %where_is) : (tensor<3xi32>, tensor<3xi32>) -> ()
  return
}
