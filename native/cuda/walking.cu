// The sweep again, with the loops for the walking bit, which the quick level does not need.
#include "dialect.cuh"

#include "../grid_sweep.h"
