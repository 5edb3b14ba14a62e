// variants.cc: sums and zeros of the variants that have them: lists and optionals, at any depth.
#include "bridge.h"
#include "tensorflow/core/kernels/data/optional_ops_util.h"
#include "tensorflow/core/kernels/tensor_list.h"
#include "tensorflow/core/kernels/tensor_list_util.h"
#include "tensorflow/core/kernels/variant_ops_util.h"

namespace {

using Optional = tf::data::OptionalVariant;

// A variant is a C++ object, and so lives on the host.
absl::Status AllocateLike(tf::OpKernelContext *kernel, const tf::Tensor &like, tf::Tensor *out) {
  tf::AllocatorAttributes where;
  where.set_on_host(like.dtype() == tf::DT_VARIANT);
  return kernel->allocate_temp(like.dtype(), like.shape(), out, where);
}

absl::Status Unsupported(const tf::Variant &x) {
  return absl::UnimplementedError("tfcl cannot do this with a variant of type " + x.TypeName());
}

// Each is called on a variant, and calls itself on the tensors inside.
struct Adder {
  TF_OpKernelContext *context;
  void (*add)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *, TF_Tensor *);

  absl::Status operator()(tf::OpKernelContext *kernel, const tf::Variant &a, const tf::Variant &b,
                          tf::Variant *out) const {
    if (a.get<tf::TensorList>() && b.get<tf::TensorList>())
      return tf::TensorListBinaryAdd(kernel, *a.get<tf::TensorList>(), *b.get<tf::TensorList>(),
                                     &out->emplace<tf::TensorList>(), *this);
    if (a.get<Optional>() && b.get<Optional>())
      return tf::data::OptionalBinaryAdd(kernel, *a.get<Optional>(), *b.get<Optional>(),
                                         &out->emplace<Optional>(), *this);
    return Unsupported(a);
  }

  absl::Status operator()(tf::OpKernelContext *kernel, const tf::Tensor &a, const tf::Tensor &b,
                          tf::Tensor *out) const {
    if (a.dtype() == tf::DT_INVALID || b.dtype() == tf::DT_INVALID) {  // An element never set.
      *out = a.dtype() == tf::DT_INVALID ? b : a;
      return absl::OkStatus();
    }
    if (a.dtype() != b.dtype() || a.shape() != b.shape())
      return absl::InvalidArgumentError("AddN: the variants' elements differ in shape or type");
    TF_RETURN_IF_ERROR(AllocateLike(kernel, a, out));
    if (a.dtype() != tf::DT_VARIANT) return CallBack(add, context, a, b, *out);
    for (int64_t i = 0; i < a.NumElements(); i++)
      TF_RETURN_IF_ERROR((*this)(kernel, a.flat<tf::Variant>()(i), b.flat<tf::Variant>()(i),
                                 &out->flat<tf::Variant>()(i)));
    return absl::OkStatus();
  }
};

struct Zeroer {
  TF_OpKernelContext *context;
  void (*zero)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *);

  absl::Status operator()(tf::OpKernelContext *kernel, const tf::Variant &x,
                          tf::Variant *out) const {
    if (x.get<tf::TensorList>())
      return tf::TensorListZerosLike(kernel, *x.get<tf::TensorList>(),
                                     &out->emplace<tf::TensorList>(), *this);
    if (x.get<Optional>())
      return tf::data::OptionalZerosLike(kernel, *x.get<Optional>(), &out->emplace<Optional>(),
                                         *this);
    return Unsupported(x);
  }

  absl::Status operator()(tf::OpKernelContext *kernel, const tf::Tensor &x, tf::Tensor *out) const {
    if (x.dtype() == tf::DT_INVALID) {
      *out = x;
      return absl::OkStatus();
    }
    TF_RETURN_IF_ERROR(AllocateLike(kernel, x, out));
    if (x.dtype() != tf::DT_VARIANT) return CallBack(zero, context, x, *out);
    for (int64_t i = 0; i < x.NumElements(); i++)
      TF_RETURN_IF_ERROR((*this)(kernel, x.flat<tf::Variant>()(i), &out->flat<tf::Variant>()(i)));
    return absl::OkStatus();
  }
};

}  // namespace

void TF_AddNVariant(TF_OpKernelContext *ctx, decltype(Adder::add) binary_add_func,
                    TF_Status *status) {
  Unwrap(ctx)->SetStatus(Report(status, [&] {
    tf::AddNVariant(Unwrap(ctx), Adder{ctx, binary_add_func});
    return Unwrap(ctx)->status();
  }));
}

void TF_ZerosLikeVariant(TF_OpKernelContext *ctx, decltype(Zeroer::zero) zeros_like_func,
                         TF_Status *status) {
  Unwrap(ctx)->SetStatus(Report(status, [&] {
    tf::Tensor zeros;
    TF_RETURN_IF_ERROR((Zeroer{ctx, zeros_like_func}(Unwrap(ctx), Unwrap(ctx)->input(0), &zeros)));
    Unwrap(ctx)->set_output(0, zeros);
    return absl::OkStatus();
  }));
}
