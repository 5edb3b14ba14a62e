// variants.cc: AddN and ZerosLike for lists, optionals and ragged tensors, nested to any depth.
#include "bridge.h"
#include "tensorflow/core/common_runtime/dma_helper.h"
#include "tensorflow/core/framework/register_types.h"
#include "tensorflow/core/kernels/data/optional_ops_util.h"
#include "tensorflow/core/kernels/ragged_tensor_variant.h"
#include "tensorflow/core/kernels/tensor_list.h"
#include "tensorflow/core/kernels/tensor_list_util.h"
#include "tensorflow/core/kernels/variant_ops_util.h"

namespace {

using Optional = tf::data::OptionalVariant;
using Ragged = tf::RaggedTensorVariant;  // Its splits are on the host.

// A variant is a C++ object, and so lives on the host.
absl::Status AllocateLike(tf::OpKernelContext *kernel, const tf::Tensor &like, tf::Tensor *out) {
  tf::AllocatorAttributes attrs;
  attrs.set_on_host(like.dtype() == tf::DT_VARIANT);
  return kernel->allocate_temp(like.dtype(), like.shape(), out, attrs);
}

absl::Status Unsupported(const tf::Variant &x) {
  return absl::UnimplementedError("tfcl cannot do this with a variant of type " + x.TypeName());
}

// A ragged tensor's values are on the host, unless TensorFlow has lost track of the variant's type.
bool IsOnHost(const tf::Tensor &x) {
  auto *buffer = const_cast<tf::TensorBuffer *>(tf::DMAHelper::buffer(&x));
  return !buffer || buffer->root_buffer()->GetMemoryType() != tf::AllocatorMemoryType::kDevice;
}

// If `b` is null, the result is zeros.
absl::Status AddOnHost(const tf::Tensor &a, const tf::Tensor *b, tf::Tensor *out) {
  if (b && (a.dtype() != b->dtype() || a.shape() != b->shape()))
    return absl::InvalidArgumentError("AddN: the variants' elements differ in shape or type");
  *out = tf::Tensor(a.dtype(), a.shape());
  if (!out->IsInitialized()) throw std::bad_alloc();
  if (!b) {  // Strings and variants start empty.
    if (tf::DataTypeCanUseMemcpy(a.dtype()))
      std::fill_n(static_cast<char *>(out->data()), out->TotalBytes(), 0);
    return absl::OkStatus();
  }
#define ADD(T)                                                                 \
  if (a.dtype() == tf::DataTypeToEnum<T>::value) {                             \
    out->unaligned_flat<T>() = a.unaligned_flat<T>() + b->unaligned_flat<T>(); \
    return absl::OkStatus();                                                   \
  }
  TF_CALL_NUMBER_TYPES(ADD)
#undef ADD
  return absl::UnimplementedError("AddN: tfcl adds only variants that hold numbers");
}

// Copies the variant, since constructing one needs symbols that libtensorflow_framework lacks.
tf::Tensor *ValuesOfCopy(const tf::Variant &ragged, tf::Variant *out) {
  *out = tf::Variant(ragged);
  return out->get<Ragged>()->mutable_values();
}

bool HaveSameSplits(const Ragged &a, const Ragged &b) {
  bool same = a.ragged_rank() == b.ragged_rank();
  for (int i = 0; same && i < a.ragged_rank(); i++)
    same = a.splits(i).tensor_data() == b.splits(i).tensor_data();
  return same;
}

// Adder and Zeroer are called on a variant, and recurse into the tensors that it holds.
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
    if (a.get<Ragged>() && b.get<Ragged>()) {
      const Ragged x = *a.get<Ragged>(), y = *b.get<Ragged>();  // Either may be `out`.
      if (!HaveSameSplits(x, y))
        return absl::InvalidArgumentError("AddN: the ragged tensors differ in their row splits");
      tf::Tensor *sum = ValuesOfCopy(a, out);
      return IsOnHost(x.values()) && IsOnHost(y.values())
                 ? AddOnHost(x.values(), &y.values(), sum)
                 : (*this)(kernel, x.values(), y.values(), sum);
    }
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
    if (a.dtype() != tf::DT_VARIANT) return InvokeCallback(add, context, a, b, *out);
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
    if (const Ragged *like = x.get<Ragged>()) {
      tf::Tensor *zeros = ValuesOfCopy(x, out);
      return IsOnHost(like->values()) ? AddOnHost(like->values(), nullptr, zeros)
                                      : (*this)(kernel, like->values(), zeros);
    }
    return Unsupported(x);
  }

  absl::Status operator()(tf::OpKernelContext *kernel, const tf::Tensor &x, tf::Tensor *out) const {
    if (x.dtype() == tf::DT_INVALID) {
      *out = x;
      return absl::OkStatus();
    }
    TF_RETURN_IF_ERROR(AllocateLike(kernel, x, out));
    if (x.dtype() != tf::DT_VARIANT) return InvokeCallback(zero, context, x, *out);
    for (int64_t i = 0; i < x.NumElements(); i++)
      TF_RETURN_IF_ERROR((*this)(kernel, x.flat<tf::Variant>()(i), &out->flat<tf::Variant>()(i)));
    return absl::OkStatus();
  }
};

}  // namespace

void TF_AddNVariant(TF_OpKernelContext *ctx, decltype(Adder::add) binary_add_func,
                    TF_Status *status) {
  Unwrap(ctx)->SetStatus(RunGuarded(status, [&] {
    tf::AddNVariant(Unwrap(ctx), Adder{ctx, binary_add_func});
    return Unwrap(ctx)->status();
  }));
}

void TF_ZerosLikeVariant(TF_OpKernelContext *ctx, decltype(Zeroer::zero) zeros_like_func,
                         TF_Status *status) {
  Unwrap(ctx)->SetStatus(RunGuarded(status, [&] {
    tf::Tensor zeros;
    TF_RETURN_IF_ERROR((Zeroer{ctx, zeros_like_func}(Unwrap(ctx), Unwrap(ctx)->input(0), &zeros)));
    Unwrap(ctx)->set_output(0, zeros);
    return absl::OkStatus();
  }));
}
