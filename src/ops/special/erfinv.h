// erfinv.h: the quantile function of the standard normal distribution, which sampling shares.
#pragma once

#include "ir/builder.h"

tfcl_value tfcl_normal_quantile(tfcl_builder *b, tfcl_value p);
