/* The shared headers are valid as C. Another language defines these before it includes them. */
#pragma once
#include "args.h"

#ifndef PF_INLINE
#include <math.h>
#define PF_INLINE static inline __attribute__((always_inline))
#endif

#ifndef PF_AT
#define PF_GLOBAL /* the address space of device memory */
#define PF_AT(type, field) ((type *)args.field)
#endif

/* Keeps a value in a vector register of its own, where AMD's compiler would run out of registers. */
#ifndef PF_PIN
#define PF_PIN(value)
#endif
