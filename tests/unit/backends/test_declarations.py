"""Our declarations and error tables, against the vendors' real headers and libraries."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest

from preflight.backends.amd import errors as amd
from preflight.backends.amd._ffi import ffi as amd_ffi
from preflight.backends.amd.runtime import Hip
from preflight.backends.ascend import errors as ascend
from preflight.backends.cuda import errors as nvidia
from preflight.backends.cuda import nvml
from preflight.backends.opencl import api as opencl
from scripts import generate
from tests.fakes import build
from tests.fakes.build import VENDOR
from tests.support import need

ACL = build.ACL_HEADERS / "acl"
ADAPTER = VENDOR / "acl/op-plugin/op_plugin/utils/op_api_common_base.h"


def declared(backend):
    """(prototypes by name, constants by name)."""
    text = (generate.BACKENDS / backend / "declarations.h").read_text()
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    found = re.finditer(r"(?m)^(?!typedef)\w[\w ]*[ *](\w+)\([^;]*\);", text)
    constants = re.findall(r"(\w+) = (-?\d+)", text) + re.findall(r"#define (\w+) (\d+)", text)
    return {match[1]: match[0] for match in found}, dict(constants)


def compile_c(source):
    need("gcc", *build.NEEDS)
    command = [
        "gcc",
        "-std=gnu11",
        "-fsyntax-only",
        "-Werror=incompatible-pointer-types",
        "-xc",
        "-",
    ]
    includes = [f"-isystem{folder}" for folder in build.NEEDS]
    return subprocess.run([*command, *includes], input=source, capture_output=True, text=True)


def restate(headers, prototypes, constants):
    lines = [f"#include <{header}>" for header in headers]
    lines += [f"void *use_{name} = (void *){name};" for name in prototypes]  # must exist already
    lines += prototypes.values()
    lines += [f'_Static_assert({name} == {value}, "{name}");' for name, value in constants.items()]
    return "\n".join(lines)


def test_cuda_declarations_match_the_headers():
    prototypes, constants = declared("cuda")
    assert len(prototypes) > 25
    # cuBLAS includes two headers that need the toolkit's C++ library, and that C can do without.
    source = "#define __CUDA_FP16_H__\n#define __CUDA_BF16_H__\n"
    source += restate(["cuda.h", "curand.h", "cublas_v2.h"], prototypes, constants)
    assert compile_c(source).stderr == ""
    assert "conflicting types" in compile_c(source.replace("size_t size", "int size")).stderr


def test_amd_declarations_and_errors_match_the_headers():
    prototypes, constants = declared("amd")
    assert len(prototypes) > 35
    for table in (amd.HIP, amd.HIPRTC, amd.ROCBLAS):
        constants.update({code.name: number for number, code in table.items()})
    properties = "hipDeviceProp_tR0600"
    constants[f"sizeof({properties})"] = amd_ffi.sizeof(properties)
    for field in ("name", "gcnArchName"):
        constants[f"offsetof({properties}, {field})"] = amd_ffi.offsetof(properties, field)
    for name, key in zip(("BUFFER_POINTER", "BUFFER_SIZE", "END"), Hip.launch_keys):
        constants[f"(size_t)HIP_LAUNCH_PARAM_{name}"] = key
    headers = ["stddef.h", "hip/hip_runtime_api.h", "hip/hiprtc.h", "rocblas/rocblas.h"]
    source = "#define __HIP_PLATFORM_AMD__\n"
    source += restate([*headers, "hsa/hsa_ext_amd.h"], prototypes, constants)
    source = source.replace("void *use_", "#undef rocblas_gemm_ex\nvoid *use_", 1)
    assert compile_c(source).stderr == ""
    assert "conflicting types" in compile_c(source.replace("size_t size", "int size")).stderr


def test_our_nvml_structs_match_the_header():
    lines = ["#include <stddef.h>", "#include <nvml.h>"]
    for struct in ctypes.Structure.__subclasses__():
        if struct.__module__ == nvml.__name__:
            theirs = f"nvml{struct.__name__}_t"
            lines.append(f'_Static_assert(sizeof({theirs}) == {ctypes.sizeof(struct)}, "");')
            lines += [
                f'_Static_assert(offsetof({theirs}, {name}) == {getattr(struct, name).offset}, "");'
                for name, _ in struct._fields_
                if not name.startswith("_")
            ]
    assert len(lines) > 20
    assert compile_c("\n".join(lines)).stderr == ""


@pytest.mark.integration
def test_opencl_declarations_and_errors_match_the_headers():
    need(Path("/usr/include/CL/opencl.h"))
    prototypes, constants = declared("opencl")
    constants.update({code.name: number for number, code in opencl.ERRORS.items()})
    source = restate(["CL/opencl.h"], prototypes, constants)
    assert len(prototypes) > 20
    assert compile_c(f"#define CL_TARGET_OPENCL_VERSION 120\n{source}").stderr == ""


def test_acl_declarations_match_the_headers():
    prototypes, constants = declared("ascend")
    runtime = {n: p for n, p in prototypes.items() if re.match("acl(rt|Init|Finalize|Get)", n)}
    assert len(runtime) > 12
    constants = {name: value for name, value in constants.items() if name.startswith("ACL_")}
    assert compile_c(restate(["stdbool.h", "acl/acl.h"], runtime, constants)).stderr == ""


def test_aclnn_declarations_match_the_vendors_own_adapter():
    need(ADAPTER)
    prototypes, _ = declared("ascend")
    header = ADAPTER.read_text()
    lines = ["#include <stdbool.h>", "#include <acl/acl.h>", "typedef int32_t aclnnStatus;"]
    opaque = ("aclTensor", "aclScalar", "aclIntArray", "aclOpExecutor")
    lines += [f"typedef struct {name} {name};" for name in opaque]
    checked = 0
    for name, prototype in prototypes.items():
        if re.match("acl(Create|Destroy)", name):
            kind = f"_{name}"
        elif f"{name}GetWorkspaceSize" in prototypes:
            kind = "OpApiFunc"
        else:
            continue
        alias = re.search(rf"using {kind} =([^;]*);", header)
        theirs = re.search(rf"typedef [^;]*\(\s*\*{kind}\)[^;]*;", header)
        lines += [f"typedef typeof({alias[1]}) {kind};" if alias else theirs[0], prototype]
        lines.append(f"{kind} check_{name} = {name};")
        checked += 1
    assert checked >= 14
    assert compile_c("\n".join(lines)).stderr == ""


@pytest.mark.parametrize(
    ("table", "headers", "newer"),
    [
        (nvidia.DRIVER, [VENDOR / "cuda/include/cuda.h"], {35, 36, 918, 919}),
        (nvidia.CURAND, [VENDOR / "curand/include/curand.h"], set()),
        (nvidia.CUBLAS, [VENDOR / "cublas/include/cublas_api.h"], set()),
        (nvidia.NVML, [VENDOR / "nvml/include/nvml.h"], set()),
        (ascend.ACL, [ACL / "acl_base_rt.h", ACL / "error_codes/rt_error_codes.h"], set()),
    ],
)
def test_error_names_match_the_headers(table, headers, newer):
    need(*headers)
    text = "".join(header.read_text(errors="replace") for header in headers)
    theirs = {name: int(code) for name, code in re.findall(r"([A-Z_0-9]+)[\s=]+(\d+)\b", text)}
    ours = {k.name: code for code, k in table.items() if not k.name.startswith("ACLNN")}
    assert {code for name, code in ours.items() if theirs.get(name) != code} == newer


@pytest.mark.parametrize("release", ["r470", "r535", "r595"])
def test_real_drivers_export_what_we_bind(release):
    libraries = [VENDOR / release / "libcuda.so.1", build.REAL_CURAND, build.REAL_CUBLAS]
    need("nm", *libraries)
    exported = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
    assert set(declared("cuda")[0]) <= set(re.findall(r" T (\w+)", exported))


@pytest.mark.parametrize("backend", generate.DECLARATIONS)
def test_the_cffi_modules_are_current(backend):
    committed = (generate.BACKENDS / backend / "_ffi.py").read_text()
    assert generate.ffi_module(backend) == committed, "run scripts/generate.py"
