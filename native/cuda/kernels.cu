// Kernels for all levels. They use nothing newer than PTX 6.0 and sm_50, so that every driver
// loads them. Run scripts/generate.py after a change.
#include "dialect.cuh"

#include "../grid.h"
