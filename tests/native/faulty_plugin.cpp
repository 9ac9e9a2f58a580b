// The CPU plugin with faults that tests can provoke: it refuses to compile a cosine, fails to launch a sine, and,
// as a TPU may, gives no row-major download unless it is asked for one. With REFUSE_AS_TOO_LARGE set, every compile
// runs out of memory.

#include <dlfcn.h>
#include <pjrt_c_api.h>

#include <cstdlib>
#include <set>
#include <string_view>

namespace {

const PJRT_Api* real = nullptr;
std::set<PJRT_LoadedExecutable*> doomed;

// The real plugin's own error object, for an argument struct that is too small.
PJRT_Error* some_error() {
  PJRT_Client_Compile_Args too_small{.struct_size = 1};
  return real->PJRT_Client_Compile(&too_small);
}

bool all_too_large() { return std::getenv("REFUSE_AS_TOO_LARGE") != nullptr; }

PJRT_Error* error_code(PJRT_Error_GetCode_Args* args) {
  args->code = all_too_large() ? PJRT_Error_Code_RESOURCE_EXHAUSTED : PJRT_Error_Code_INTERNAL;
  return nullptr;
}

PJRT_Error* compile(PJRT_Client_Compile_Args* args) {
  const std::string_view text(args->program->code, args->program->code_size);
  if (all_too_large() || text.find("stablehlo.cosine") != std::string_view::npos) {
    return some_error();
  }
  PJRT_Error* error = real->PJRT_Client_Compile(args);
  if (error == nullptr && text.find("stablehlo.sine") != std::string_view::npos) {
    doomed.insert(args->executable);
  }
  return error;
}

PJRT_Error* execute(PJRT_LoadedExecutable_Execute_Args* args) {
  return doomed.contains(args->executable) ? some_error() : real->PJRT_LoadedExecutable_Execute(args);
}

PJRT_Error* download(PJRT_Buffer_ToHostBuffer_Args* args) {
  const PJRT_Buffer_MemoryLayout* layout = args->host_layout;
  if (layout == nullptr || layout->type != PJRT_Buffer_MemoryLayout_Type_Tiled || layout->tiled.num_tiles != 0) {
    return some_error();
  }
  for (size_t i = 0, rank = layout->tiled.minor_to_major_size; i < rank; ++i) {
    if (static_cast<size_t>(layout->tiled.minor_to_major[i]) != rank - 1 - i) {
      return some_error();
    }
  }
  return real->PJRT_Buffer_ToHostBuffer(args);
}

}  // namespace

extern "C" const PJRT_Api* GetPjrtApi() {
  void* library = dlopen(std::getenv("WRAPPED_PLUGIN"), RTLD_LAZY);
  real = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"))();
  static PJRT_Api api = *real;
  api.PJRT_Error_GetCode = error_code;
  api.PJRT_Client_Compile = compile;
  api.PJRT_LoadedExecutable_Execute = execute;
  api.PJRT_Buffer_ToHostBuffer = download;
  api.PJRT_Device_MemoryStats = nullptr;
  return &api;
}
