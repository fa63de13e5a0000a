/* What the CPU library exports. cffi reads this file too, so it holds no macros. */
#pragma once
#include "../args.h"

/* The instruction sets that this processor can run, best first; NULL past the last. */
const char *pf_isa(int rank);

/* Chooses an instruction set and starts the threads. Returns the cores that got one. */
int pf_start(int isa_rank, int width);

/* Runs a kernel to its end. Returns 0, or -1 if there is no such kernel. */
int pf_launch(const char *name, const pf_args *args);
