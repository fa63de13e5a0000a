/* The ACL, aclnn and DCMI interfaces in use. scripts/generate.py turns this into _ffi.py. */
typedef int aclError;
typedef int32_t aclnnStatus;
typedef void *aclrtContext;
typedef void *aclrtStream;
typedef void *aclrtEvent;
typedef struct aclTensor aclTensor;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclOpExecutor aclOpExecutor;
typedef enum { ACL_DDR_MEM = 0, ACL_HBM_MEM = 1 } aclrtMemAttr;
typedef enum { ACL_MEM_MALLOC_HUGE_FIRST = 0, ACL_MEM_MALLOC_HUGE_FIRST_P2P = 3 } aclrtMemMallocPolicy;
typedef enum {
    ACL_MEMCPY_HOST_TO_DEVICE = 1,
    ACL_MEMCPY_DEVICE_TO_HOST = 2,
    ACL_MEMCPY_DEVICE_TO_DEVICE = 3
} aclrtMemcpyKind;
typedef enum { ACL_DT_UNDEFINED = -1, ACL_FLOAT = 0, ACL_FLOAT16 = 1, ACL_INT32 = 3, ACL_BOOL = 12, ACL_BF16 = 27 } aclDataType;
typedef enum { ACL_FORMAT_UNDEFINED = -1, ACL_FORMAT_ND = 2 } aclFormat;

/* libascendcl.so */
aclError aclInit(const char *config_path);
aclError aclFinalize(void);
const char *aclGetRecentErrMsg(void);
const char *aclrtGetSocName(void);
aclError aclrtGetDeviceCount(uint32_t *count);
aclError aclrtSetDevice(int32_t device);
aclError aclrtResetDevice(int32_t device);
aclError aclrtGetCurrentContext(aclrtContext *context);
aclError aclrtSetCurrentContext(aclrtContext context);
aclError aclrtCreateStream(aclrtStream *stream);
aclError aclrtDestroyStream(aclrtStream stream);
aclError aclrtSynchronizeStream(aclrtStream stream);
typedef enum { ACL_OPT_DETERMINISTIC = 0 } aclSysParamOpt;
aclError aclrtCtxSetSysParamOpt(aclSysParamOpt option, int64_t value);
aclError aclrtCreateEvent(aclrtEvent *event);
aclError aclrtDestroyEvent(aclrtEvent event);
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtEventElapsedTime(float *milliseconds, aclrtEvent start, aclrtEvent end);
aclError aclrtGetMemInfo(aclrtMemAttr attribute, size_t *free, size_t *total);
aclError aclrtMalloc(void **address, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtFree(void *address);
aclError aclrtMallocHost(void **address, size_t size);
aclError aclrtFreeHost(void *address);
aclError aclrtDeviceCanAccessPeer(int32_t *can, int32_t device, int32_t peer);
aclError aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t flags);
aclError aclrtDeviceDisablePeerAccess(int32_t peer);
aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind);
aclError aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size,
                          aclrtMemcpyKind kind, aclrtStream stream);
aclError aclrtGetLogicDevIdByUserDevId(const int32_t user, int32_t *const logic); /* from 8.5 */

/* libnnopbase.so */
aclTensor *aclCreateTensor(const int64_t *dims, uint64_t rank, aclDataType type,
                           const int64_t *strides, int64_t offset, aclFormat format,
                           const int64_t *storage_dims, uint64_t storage_rank, void *data);
aclScalar *aclCreateScalar(void *value, aclDataType type);
aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t size);
aclnnStatus aclDestroyTensor(const aclTensor *tensor);
aclnnStatus aclDestroyScalar(const aclScalar *scalar);
aclnnStatus aclDestroyIntArray(const aclIntArray *array);

/* The operator libraries. Uniform takes doubles and unsigned seeds; normal does not. */
aclnnStatus aclnnInplaceUniformGetWorkspaceSize(const aclTensor *self, double from, double to,
    uint64_t seed, uint64_t offset, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnInplaceNormalGetWorkspaceSize(const aclTensor *self, float mean, float std,
    int64_t seed, int64_t offset, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor *self, const aclTensor *other,
    const aclScalar *alpha, aclTensor *out, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnMulGetWorkspaceSize(const aclTensor *self, const aclTensor *other,
    aclTensor *out, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnTanhGetWorkspaceSize(const aclTensor *self, aclTensor *out, uint64_t *size,
    aclOpExecutor **executor);
aclnnStatus aclnnGeluV2GetWorkspaceSize(const aclTensor *x, int64_t approximate, aclTensor *y,
    uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnGeluGetWorkspaceSize(const aclTensor *self, aclTensor *out, uint64_t *size,
    aclOpExecutor **executor);
aclnnStatus aclnnAddcmulGetWorkspaceSize(const aclTensor *self, const aclTensor *first,
    const aclTensor *second, const aclScalar *value, aclTensor *out, uint64_t *size,
    aclOpExecutor **executor);
aclnnStatus aclnnReduceSumGetWorkspaceSize(const aclTensor *self, const aclIntArray *dims,
    bool keep_dims, aclDataType type, aclTensor *out, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnMatmulGetWorkspaceSize(const aclTensor *self, const aclTensor *other,
    aclTensor *out, int8_t cube_math_type, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnBitwiseXorTensorGetWorkspaceSize(const aclTensor *self, const aclTensor *other,
    aclTensor *out, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnNeTensorGetWorkspaceSize(const aclTensor *self, const aclTensor *other,
    aclTensor *out, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnBitwiseXorTensor(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnNeTensor(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnMatmul(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnInplaceUniform(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnInplaceNormal(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnAdd(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnMul(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnTanh(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnGelu(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnGeluV2(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnAddcmul(void *, uint64_t, aclOpExecutor *, aclrtStream);
aclnnStatus aclnnReduceSum(void *, uint64_t, aclOpExecutor *, aclrtStream);

/* libdcmi.so */
struct dcmi_hbm_info {
    unsigned long long memory_size;
    unsigned int freq;
    unsigned long long memory_usage;
    int temp;
    unsigned int bandwith_util_rate;
};
struct dcmi_get_memory_info_stru {
    unsigned long long memory_size, memory_available;
    unsigned int freq;
    unsigned long hugepagesize, hugepages_total, hugepages_free;
    unsigned int utiliza;
    unsigned char reserve[60];
};
struct dcmi_proc_mem_info {
    int proc_id;
    unsigned long proc_mem_usage;
};
struct dcmi_pcie_info_all {
    unsigned int venderid, subvenderid, deviceid, subdeviceid;
    int domain;
    unsigned int bdf_busid, bdf_deviceid, bdf_funcid;
    unsigned char reserve[32];
};
int dcmi_init(void);
int dcmi_get_card_id_device_id_from_logicid(int *card, int *chip, unsigned int logic);
int dcmi_get_device_hbm_info(int card, int chip, struct dcmi_hbm_info *info);
int dcmi_get_device_memory_info_v3(int card, int chip, struct dcmi_get_memory_info_stru *info);
int dcmi_get_device_resource_info(int card, int chip, struct dcmi_proc_mem_info *list, int *count);
int dcmi_get_device_pcie_info_v2(int card, int chip, struct dcmi_pcie_info_all *info);
enum dcmi_device_type { DCMI_DEVICE_TYPE_DDR = 0, DCMI_DEVICE_TYPE_HBM = 2 };
struct dcmi_ecc_info {
    int enable_flag;
    unsigned int single_bit_error_cnt, double_bit_error_cnt;
    unsigned int total_single_bit_error_cnt, total_double_bit_error_cnt;
    unsigned int single_bit_isolated_pages_cnt, double_bit_isolated_pages_cnt;
};
int dcmi_get_device_health(int card, int chip, unsigned int *health);
int dcmi_get_device_errorcode_v2(int card, int chip, int *count, unsigned int *codes,
                                 unsigned int room);
int dcmi_get_device_errorcode_string(int card, int chip, unsigned int code, unsigned char *text,
                                     int room);
int dcmi_get_device_ecc_info(int card, int chip, enum dcmi_device_type memory,
                             struct dcmi_ecc_info *info);
int dcmi_get_device_temperature(int card, int chip, int *celsius);
int dcmi_get_device_power_info(int card, int chip, int *deciwatts);
enum dcmi_freq_type { DCMI_FREQ_AICORE_CURRENT_ = 7, DCMI_FREQ_AICORE_MAX = 9 };
int dcmi_get_device_frequency(int card, int chip, enum dcmi_freq_type clock, unsigned int *mhz);
int dcmi_get_device_network_health(int card, int chip, int *result); /* an enum there */
struct dcmi_board_info {
    unsigned int board_id, pcb_id, bom_id, slot_id;
};
struct dcmi_elabel_info {
    char product_name[256], model[256], manufacturer[256], manufacturer_date[256];
    char serial_number[256];
};
struct dcmi_hccs_statues {
    unsigned int pcs_status, hdlc_status;
    unsigned char reserve[4];
};
enum dcmi_main_cmd { DCMI_MAIN_CMD_HCCS = 16 };
enum dcmi_component_type { DCMI_COMPONENT_TYPE_NVE = 0, DCMI_COMPONENT_TYPE_HBOOT1_A = 11 };
int dcmi_get_driver_version(char *version, unsigned int room);
int dcmi_get_card_list(int *count, int *cards, int room);
int dcmi_get_device_num_in_card(int card, int *chips);
int dcmi_get_device_phyid_from_logicid(unsigned int logic, unsigned int *physical);
int dcmi_get_device_board_info(int card, int chip, struct dcmi_board_info *info);
int dcmi_get_device_elabel_info(int card, int chip, struct dcmi_elabel_info *info);
int dcmi_get_device_component_static_version(int card, int chip, enum dcmi_component_type part,
                                             unsigned char *version, unsigned int room);
int dcmi_get_device_info(int card, int chip, enum dcmi_main_cmd command, unsigned int subcommand,
                         void *result, unsigned int *size);

/* The same library on Ascend 950, where a chip goes by its logic id alone. */
struct dcmi_ub_port_link_status {
    int ub_link_status;
    int ub_port_status[36];
};
int dcmiv2_init(void);
int dcmiv2_get_driver_version(char *version, unsigned int room);
int dcmiv2_get_device_list(int *ids, int *count, int room);
int dcmiv2_get_chip_phy_id_by_dev_id(int id, unsigned int *physical);
int dcmiv2_get_device_hbm_info(int id, struct dcmi_hbm_info *info);
int dcmiv2_get_device_proc_mem_info(int id, struct dcmi_proc_mem_info *list, int *count);
int dcmiv2_get_device_pcie_info(int id, struct dcmi_pcie_info_all *info);
int dcmiv2_get_device_health(int id, unsigned int *health);
int dcmiv2_get_device_error_code_list(int id, int *count, unsigned int *codes, unsigned int room);
int dcmiv2_get_device_error_info(int id, unsigned int code, unsigned char *text, int room);
int dcmiv2_get_device_ecc_info(int id, enum dcmi_device_type memory, struct dcmi_ecc_info *info);
int dcmiv2_get_device_temperature(int id, int *celsius);
int dcmiv2_get_device_power_info(int id, int *deciwatts);
int dcmiv2_get_device_board_info(int id, struct dcmi_board_info *info);
int dcmiv2_get_device_elabel_info(int id, struct dcmi_elabel_info *info);
int dcmiv2_get_device_component_static_version(int id, enum dcmi_component_type part,
                                               unsigned char *version, unsigned int room);
int dcmiv2_get_ub_port_link_status(int id, struct dcmi_ub_port_link_status *status);
