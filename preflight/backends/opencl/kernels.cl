/* The kernels of the quick level. */
#include "dialect.cl"

#include "native/grid.h"
#include "native/grid_random.h"
