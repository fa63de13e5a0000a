// libascend_hal.so: only its presence matters. Built with -DSTUB, it is the link-time stub.
extern "C" int halIsPresent() {
#ifdef STUB
    return 0;
#else
    return 1;
#endif
}
