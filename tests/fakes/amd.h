// What the simulated HIP runtime, hiprtc and rocBLAS agree on.
#pragma once
#include <elf.h>

#include <functional>

#include "heap.h"

inline const Card DRIVER{"amd", -1};

// The chips that ROCm 6.3's hiprtc knows, with their numbers in a code object's header (LLVM's AMDGPUUsage).
inline const std::map<string, unsigned> MACHINES = {
    {"gfx900", 0x2C},  {"gfx908", 0x30},  {"gfx90a", 0x3F},  {"gfx942", 0x4C},  {"gfx1030", 0x36}, {"gfx1031", 0x37},
    {"gfx1036", 0x45}, {"gfx1100", 0x41}, {"gfx1103", 0x44}, {"gfx1150", 0x43}, {"gfx1201", 0x4E}};
