// Preloaded, this lays $STANDIN_DIR/root over /dev, /proc, /sys and /etc, with no privileges.
// A file there replaces the real one. What betrays the real host's accelerators is always replaced.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <initializer_list>

enum { HERE = -100, NO_FOLLOW = 0x100 };  // fcntl.h would redeclare open

static bool starts(const char *path, std::initializer_list<const char *> prefixes) {
    for (const char *prefix : prefixes)
        if (!strncmp(path, prefix, strlen(prefix))) return true;
    return false;
}

static const char *laid_over(const char *path) {
    static thread_local char moved[4096];
    const char *folder = getenv("STANDIN_DIR");
    if (!path || !folder || !starts(path, {"/dev", "/proc/", "/sys/", "/etc/", "/usr/local/", "/var/log/"})) return path;
    snprintf(moved, sizeof moved, "%s/root%s", folder, path);
    if (!strcmp(path, "/dev") ||
        starts(path, {"/dev/nvidia", "/dev/nvgpu", "/dev/davinci", "/dev/kmsg", "/proc/driver/nvidia", "/sys/bus/pci",
                      "/dev/kfd", "/dev/dri", "/dev/uburma", "/sys/class/kfd", "/etc/slurm", "/etc/preflight.toml",
                      "/sys/class/infiniband", "/dev/infiniband", "/sys/devices/system/edac", "/etc/nccl.conf",
                      "/sys/module/nvidia", "/sys/module/amdgpu", "/usr/local/Ascend", "/usr/local/cuda", "/var/log/"}))
        return moved;
    int before = errno;
    struct stat found;
    bool exists = syscall(SYS_newfstatat, HERE, moved, &found, NO_FOLLOW) == 0 && !S_ISDIR(found.st_mode);
    errno = before;
    return exists ? moved : path;
}

#define NEXT(Result, name, ...) ((Result(*)(...))dlsym(RTLD_NEXT, #name))(__VA_ARGS__)

// An NPU's node is a plain file here, so its inode serves as the major number.
static int with_device_number(int result, const char *path, struct stat64 *out) {
    if (!result && starts(path, {"/dev/davinci"}))
        out->st_rdev = makedev(out->st_ino, atoi(path + strlen("/dev/davinci")));
    return result;
}

extern "C" {
int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return NEXT(int, open64, laid_over(path), flags, mode);
}
int stat64(const char *path, struct stat64 *out) {
    return with_device_number(NEXT(int, stat64, laid_over(path), out), path, out);
}
int lstat64(const char *path, struct stat64 *out) { return NEXT(int, lstat64, laid_over(path), out); }
int __xstat64(int abi, const char *path, struct stat64 *out) {
    return with_device_number(NEXT(int, __xstat64, abi, laid_over(path), out), path, out);
}
int __lxstat64(int abi, const char *path, void *out) { return NEXT(int, __lxstat64, abi, laid_over(path), out); }
// Every file system has 100 GiB, so that the real host's disks decide no test.
// $STANDIN_ROOM, as in "/dev/shm 64 64", gives one path a total and a free size in MiB.
// A path that has $STANDIN_DEAD_MOUNT in it never answers.
int statvfs64(const char *path, struct statvfs64 *out) {
    while (getenv("STANDIN_DEAD_MOUNT") && strstr(path, getenv("STANDIN_DEAD_MOUNT"))) pause();
    char named[4096] = "";
    unsigned long total, free;
    if (getenv("STANDIN_ROOM")) sscanf(getenv("STANDIN_ROOM"), "%4095s %lu %lu", named, &total, &free);
    if (strcmp(named, path)) total = free = 100 << 10;
    int result = NEXT(int, statvfs64, path, out);
    out->f_frsize = 1 << 20, out->f_blocks = total, out->f_bavail = free;
    return result;
}
// KFD lists a process until it ends, which the simulated HIP runtime cannot do for a killed one.
DIR *opendir(const char *path) {
    DIR *found = NEXT(DIR *, opendir, laid_over(path));
    if (!found || strcmp(path, "/sys/class/kfd/kfd/proc")) return found;
    while (dirent *entry = readdir(found)) {
        char mark[300], ended[300];
        snprintf(mark, sizeof mark, "%s/simulated", entry->d_name);
        snprintf(ended, sizeof ended, "../ended-%s", entry->d_name);
        if (!faccessat(dirfd(found), mark, F_OK, 0) && kill(atoi(entry->d_name), 0) && errno == ESRCH)
            renameat(dirfd(found), entry->d_name, dirfd(found), ended);
    }
    rewinddir(found);
    return found;
}
// gloo lists the PCI bus, and then reads each function through a C++ stream.
FILE *fopen64(const char *path, const char *mode) {
    return NEXT(FILE *, fopen64, starts(path, {"/sys/bus/pci"}) ? laid_over(path) : path, mode);
}
int access(const char *path, int mode) { return NEXT(int, access, laid_over(path), mode); }
ssize_t readlink(const char *path, char *out, size_t size) { return NEXT(ssize_t, readlink, laid_over(path), out, size); }
}
