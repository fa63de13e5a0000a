// libnnopbase.so, after aclnn/acl_meta.h: the operators' descriptors.
#include <acl/acl.h>

#include "ascend.h"

template <class Descriptor>
static Descriptor *made(const char *call, Descriptor descriptor) {
    if (DRIVER.enter(call)) return nullptr;
    live_descriptors++;
    return new Descriptor(descriptor);
}

template <class Descriptor>
static int32_t destroyed(const char *call, const Descriptor *descriptor) {
    live_descriptors--;
    delete descriptor;
    return DRIVER.enter(call);
}

extern "C" {

aclTensor *aclCreateTensor(const int64_t *dims, uint64_t rank, aclDataType type, const int64_t *strides,
                           int64_t offset, aclFormat format, const int64_t *storage, uint64_t storage_rank,
                           void *data) {
    if (format != ACL_FORMAT_ND || offset || !std::equal(dims, dims + rank, storage, storage + storage_rank))
        return nullptr;
    return made(__func__, aclTensor{{dims, dims + rank}, {strides, strides + rank}, type, (char *)data});
}

aclScalar *aclCreateScalar(void *value, aclDataType type) {
    return type == ACL_FLOAT ? made(__func__, aclScalar{*(float *)value}) : nullptr;
}

aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t size) {
    return made(__func__, aclIntArray{{values, values + size}});
}

int32_t aclDestroyTensor(const aclTensor *tensor) { return destroyed(__func__, tensor); }
int32_t aclDestroyScalar(const aclScalar *scalar) { return destroyed(__func__, scalar); }
int32_t aclDestroyIntArray(const aclIntArray *array) { return destroyed(__func__, array); }
}
