/* The large matrix product. */
#include "dialect.cl"

#include "native/products.h"
