// assertions.c: encodes a failed assertion as a number, and decodes it as an error.
#include "ir/assertions.h"

#include <inttypes.h>
#include <string.h>

#include "ir/interpret.h"

// A failure code is (id << VALUE_BITS) + value + LIMIT. The id is a hash of the message, so that a
// kernel's text is the same in every process.
enum { VALUE_BITS = 40, ID_BITS = 22 };
static const int64_t LIMIT = INT64_C(1) << (VALUE_BITS - 1);

static tfcl_value int64(tfcl_builder *b, int64_t value) { return tfcl_integer(b, TFCL_I64, value); }

void tfcl_assert(tfcl_builder *b, tfcl_value holds, tfcl_value witness, tfcl_code code,
                 const char *format, ...) {
  if (b->unchecked || !tfcl_size(holds) || (tfcl_is_splat(holds) && holds->constant.splat.i))
    return;
  tfcl_strbuf message = {.arena = b->arena};
  va_list args;
  va_start(args, format);
  tfcl_appendf(&message, "%s: ", b->origin);
  tfcl_vappendf(&message, format, args);
  va_end(args);
  int id = 1 + (int)(tfcl_fingerprint_of(message.data, message.length).low % (1 << ID_BITS));

  tfcl_value value = witness ? tfcl_convert(b, witness, TFCL_I64) : int64(b, 0);
  value = tfcl_min(b, tfcl_max(b, value, int64(b, -LIMIT)), int64(b, LIMIT - 1));
  value = tfcl_add(b, value, int64(b, ((int64_t)id << VALUE_BITS) + LIMIT));
  tfcl_value failures = tfcl_select(b, holds, int64(b, 0), value);
  tfcl_value failure = tfcl_reduce(b, TFCL_MAX, failures, (1U << failures->shape.rank) - 1);
  TFCL_PUSH(b->arena, b->assertions, (tfcl_assertion){id, code, message.data, failure});
}

static tfcl_value first_failure(tfcl_builder *b, tfcl_value earlier, tfcl_value later) {
  return earlier ? tfcl_select(b, tfcl_convert(b, earlier, TFCL_BOOL), earlier, later) : later;
}

tfcl_assertion_outputs tfcl_add_assertion_outputs(tfcl_builder *b) {
  tfcl_assertion_outputs outputs = {-1, -1, b->assertions};
  if (!b->assertions.count) return outputs;
  const bool *on_host = tfcl_find_host_values(b->arena, &b->graph, TFCL_MAX_RANK);
  tfcl_value host = NULL, device = NULL;
  b->origin = NULL;
  for (int i = 0; i < b->assertions.count; i++) {
    tfcl_value failure = b->assertions.at[i].failure;
    tfcl_value *first = on_host[failure->id] ? &host : &device;
    *first = first_failure(b, *first, failure);
  }
  if (host) {
    outputs.host_result = b->graph.results.count;
    tfcl_add_result(b, host, TFCL_TO_HOST, 0);
  }
  if (device) {
    outputs.device_param = b->graph.params.count;
    tfcl_value flag = tfcl_add_param(b, TFCL_I64, TFCL_SCALAR, false);
    tfcl_add_result(b, first_failure(b, flag, device), TFCL_TO_PARAM, outputs.device_param);
  }
  return outputs;
}

static const tfcl_assertion *find(const tfcl_assertions *assertions, int64_t id) {
  for (int i = 0; i < assertions->count; i++)
    if (assertions->at[i].id == id) return &assertions->at[i];
  return NULL;
}

void tfcl_keep_assertions(tfcl_arena *arena, tfcl_assertions *to, const tfcl_assertions *from) {
  for (int i = 0; i < from->count; i++) {
    const tfcl_assertion *a = &from->at[i];
    if (find(to, a->id)) continue;
    tfcl_assertion copy = {a->id, a->code, tfcl_format(arena, "%s", a->message)};
    TFCL_PUSH(arena, *to, copy);
  }
}

tfcl_status tfcl_failure_status(const tfcl_assertions *assertions, int64_t failure) {
  int64_t value = (failure & (2 * LIMIT - 1)) - LIMIT;
  const char *clamped = value == -LIMIT ? " or less" : value == LIMIT - 1 ? " or more" : "";
  const tfcl_assertion *a = find(assertions, failure >> VALUE_BITS);
  if (!a) return tfcl_error(TFCL_INVALID_ARGUMENT, "an op was given the bad value %" PRId64, value);
  const char *placeholder = strstr(a->message, "{}");
  if (!placeholder) return tfcl_error(a->code, "%s", a->message);
  return tfcl_error(a->code, "%.*s%" PRId64 "%s%s", (int)(placeholder - a->message), a->message,
                    value, clamped, placeholder + 2);
}
