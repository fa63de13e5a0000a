// libhiprtc.so.6, after hiprtc.h. Its code objects are only a header, since the simulated runtime has the kernels.
#include <hip/hiprtc.h>

#include "amd.h"

struct _hiprtcProgram {
    string source, code, log;
};

hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *, int, const char **, const char **) {
    ENTER(DRIVER, hiprtcResult);
    *program = new _hiprtcProgram{source};
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, const char **options) {
    string scratch = string(getenv("TMPDIR")) + "/comgr-" + std::to_string(getpid()), chip;
    mkdir(scratch.c_str(), 0700);
    ENTER(DRIVER, hiprtcResult);
    for (int i = 0; i < count; i++)
        if (string(options[i]).rfind("--offload-arch=", 0) == 0) chip = split(options[i] + 15, ':')[0];
    if (!MACHINES.count(chip)) raise(SIGSEGV);  // as the real one does, and it leaves its folder too
    rmdir(scratch.c_str());
    if (program->source.find("#include \"") != string::npos) {
        program->log = "fatal error: file not found";
        return HIPRTC_ERROR_COMPILATION;
    }
    Elf64_Ehdr header{{ELFMAG0, 'E', 'L', 'F'}};
    header.e_flags = MACHINES.at(chip);
    program->code.assign((char *)&header, sizeof header);
    return HIPRTC_SUCCESS;
}

#define GETTERS(Part, field)                                                     \
    hiprtcResult hiprtcGet##Part##Size(hiprtcProgram program, size_t *size) {    \
        ENTER(DRIVER, hiprtcResult);                                             \
        *size = program->field.size();                                           \
        return HIPRTC_SUCCESS;                                                   \
    }                                                                            \
    hiprtcResult hiprtcGet##Part(hiprtcProgram program, char *out) {             \
        ENTER(DRIVER, hiprtcResult);                                             \
        memcpy(out, program->field.data(), program->field.size());               \
        return HIPRTC_SUCCESS;                                                   \
    }
GETTERS(Code, code)
GETTERS(ProgramLog, log)
