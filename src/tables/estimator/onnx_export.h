#pragma once

#include <string>

#include "tables/estimator/fitted_model.h"

namespace tensorlite::detail {

void export_onnx(const FittedModel& model, const std::string& path);

}  // namespace tensorlite::detail
