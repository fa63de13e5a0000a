/* scripts/generate.py turns this into _ffi.py. */
#include "../../../native/cpu/library.h"
