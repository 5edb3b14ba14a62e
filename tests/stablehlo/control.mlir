// A counted loop, a branch on an input, a call in the generic form, and locations.
#here = loc("control.py":3:1)
module @control attributes {note = "a } in a string", list = [{a = array<i64>}, 1.5 : f32]} {
  func.func public @main(%x: tensor<i32> {name = "x"} loc(#here)) -> (tensor<i32>) {
    %zero = stablehlo.constant dense<0> : tensor<i32> loc(fused<"kind">[#here, unknown])
    %one = stablehlo.constant dense<1> : tensor<i32>
    %three = stablehlo.constant dense<3> : tensor<i32>
    %end:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<i32>
    cond {
      %more = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %next = stablehlo.add %i, %one : tensor<i32>
      %twice = func.call @double(%y) : (tensor<i32>) -> tensor<i32>
      stablehlo.return %next, %twice : tensor<i32>, tensor<i32>
    }
    %no = stablehlo.not %x : tensor<i32>
    %chosen = "stablehlo.case"(%no) ({
      stablehlo.return %one : tensor<i32>
    }, {
      stablehlo.return %end#1 : tensor<i32>
    }) : (tensor<i32>) -> tensor<i32>
    %eightfold = stablehlo.shift_left %x, %three : tensor<i32>
    stablehlo.custom_call @check.expect_eq(%chosen, %eightfold) : (tensor<i32>, tensor<i32>) -> ()
    return %chosen : tensor<i32>
  } loc(#here)
  "func.func"() <{function_type = (tensor<i32>) -> tensor<i32>, sym_name = "double", sym_visibility = "private"}> ({
  ^bb0(%y: tensor<i32>):
    %0 = "stablehlo.add"(%y, %y) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "func.return"(%0) : (tensor<i32>) -> ()
  }) : () -> ()
}
