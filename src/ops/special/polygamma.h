// polygamma.h: the part of the digamma function that the incomplete gamma function shares.
#pragma once

#include "ir/builder.h"

// digamma(x) - ln x, for x >= 1.
tfcl_value tfcl_digamma_minus_log(tfcl_builder *b, tfcl_value x);
