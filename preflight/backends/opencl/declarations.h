/* The OpenCL 1.2 interface in use. scripts/generate.py turns this into _ffi.py. */
#include "native/args.h"

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;
typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_program *cl_program;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_event *cl_event;

#define CL_DEVICE_TYPE_CPU 2
#define CL_DEVICE_TYPE_GPU 4
#define CL_DEVICE_TYPE_ALL 4294967295
#define CL_DEVICE_TYPE 4096
#define CL_DEVICE_VENDOR_ID 4097
#define CL_DEVICE_MAX_COMPUTE_UNITS 4098
#define CL_DEVICE_SINGLE_FP_CONFIG 4123
#define CL_DEVICE_GLOBAL_MEM_CACHE_SIZE 4126
#define CL_DEVICE_GLOBAL_MEM_SIZE 4127
#define CL_DEVICE_LOCAL_MEM_SIZE 4131
#define CL_DEVICE_DOUBLE_FP_CONFIG 4146
#define CL_DEVICE_NAME 4139
#define CL_DEVICE_HOST_UNIFIED_MEMORY 4149
#define CL_DEVICE_UUID_KHR 4202
#define CL_DEVICE_GLOBAL_FREE_MEMORY_AMD 16441
#define CL_DEVICE_PCI_BUS_INFO_KHR 16655
#define CL_FP_DENORM 1
#define CL_FP_INF_NAN 2
#define CL_FP_ROUND_TO_NEAREST 4
#define CL_FP_FMA 32
#define CL_PLATFORM_NAME 2306
#define CL_CONTEXT_PLATFORM 4228
#define CL_MEM_READ_WRITE 1
#define CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED 2
#define CL_PROGRAM_BUILD_LOG 4483
#define CL_KERNEL_WORK_GROUP_SIZE 4528

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count);
cl_int clGetPlatformInfo(cl_platform_id platform, cl_uint what, size_t room, void *value, size_t *size);
cl_int clGetDeviceIDs(cl_platform_id platform, cl_ulong type, cl_uint room, cl_device_id *devices,
                      cl_uint *count);
cl_int clGetDeviceInfo(cl_device_id device, cl_uint what, size_t room, void *value, size_t *size);
cl_context clCreateContext(const intptr_t *properties, cl_uint count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *error);
cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_ulong properties,
                                      cl_int *error);
cl_mem clCreateBuffer(cl_context context, cl_ulong flags, size_t size, void *host, cl_int *error);
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *error);
cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *data);
cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_uint what, size_t room,
                             void *value, size_t *size);
cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *error);
cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_uint what, size_t room,
                                void *value, size_t *size);
cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value);
cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const size_t *offset, const size_t *items, const size_t *group,
                              cl_uint waits, const cl_event *wait_list, cl_event *event);
cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_uint blocks, size_t offset,
                           size_t size, void *to, cl_uint waits, const cl_event *wait_list,
                           cl_event *event);
cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_uint blocks, size_t offset,
                            size_t size, const void *from, cl_uint waits, const cl_event *wait_list,
                            cl_event *event);
cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                           size_t to_offset, size_t size, cl_uint waits, const cl_event *wait_list,
                           cl_event *event);
cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count, const cl_mem *buffers,
                                  cl_ulong flags, cl_uint waits, const cl_event *wait_list,
                                  cl_event *event);
cl_int clFinish(cl_command_queue queue);
cl_int clReleaseMemObject(cl_mem buffer);
cl_int clReleaseKernel(cl_kernel kernel);
cl_int clReleaseProgram(cl_program program);
cl_int clReleaseCommandQueue(cl_command_queue queue);
cl_int clReleaseContext(cl_context context);
