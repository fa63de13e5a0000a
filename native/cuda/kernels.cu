// Kernels for all levels. They use nothing newer than PTX 6.0 and sm_50, so that every driver
// loads them. Run scripts/generate.py after a change.
#include "dialect.cuh"

#define PF_NO_WALKING_LOOPS // the driver compiles this file at the start of every job
#include "../grid.h"
