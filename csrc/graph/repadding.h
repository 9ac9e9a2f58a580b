#pragma once

#include "graph/launcher.h"

namespace torch_tpu::graph {

// Gives the trace's inputs the padding that its program takes, and then launches that.
void launch_repadded(const Trace& trace, const Launchable& launchable, Compiler& compiler, Launcher& launcher);

}  // namespace torch_tpu::graph
