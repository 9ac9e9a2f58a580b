// Prints, for each entry point in ENTRY_POINTS, the size of our argument struct and what a plugin says of a size of 1.

#include <cstdio>
#include <exception>

#include "pjrt/platform.h"

#ifndef ENTRY_POINTS
#define ENTRY_POINTS ASK(PJRT_Client_Create)
#endif

namespace {

using torch_tpu::pjrt::Plugin;

template <class Args>
void ask(const Plugin& plugin, PJRT_Error* (*PJRT_Api::*entry)(Args*), const char* name, size_t our_size) {
  try {
    plugin.call(entry, name, 1, Args{});
    std::printf("%zu %s: accepted\n", our_size, name);
  } catch (const torch_tpu::pjrt::Error& error) {
    std::printf("%zu %s\n", our_size, error.what());
  }
}

}  // namespace

int main(int /*count*/, char** arguments) try {
  const Plugin& plugin = torch_tpu::pjrt::load_plugin(arguments[1]);
#define ASK(name) ask(plugin, &PJRT_Api::name, #name, name##_Args_STRUCT_SIZE);
  ENTRY_POINTS
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
