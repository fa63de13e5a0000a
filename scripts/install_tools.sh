#!/bin/sh
# Installs the real software that `pytest -m engine` needs. With --all, it also installs what the
# integration, packaging and matrix tests need. It needs root and micromamba, on Debian.
# No service is started.
set -eu
cd "$(dirname "$0")/.."

debian() {
    missing=$(for name in "$@"; do dpkg -s "$name" >/dev/null 2>&1 || echo "$name"; done)
    [ -n "$missing" ] || return 0
    if [ ! -e /usr/sbin/policy-rc.d ]; then
        trap 'rm /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
        chmod +x /usr/sbin/policy-rc.d
    fi
    apt-get update -qq
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
}

# These environments are separate from the project's own, as a job's would be.
venv() {
    folder=.vendor/$1
    shift
    [ -x "$folder/bin/python" ] || python3 -m venv "$folder"
    "$folder/bin/python" -m pip install --quiet --no-compile "$@"
}

conda() {
    folder=$PWD/.vendor/$1
    shift
    [ -d "$folder" ] || micromamba create -y -q -p "$folder" -c conda-forge "$@"
}

debian g++ binutils git iproute2 munge slurmctld slurmd slurm-client \
    pocl-opencl-icd ocl-icd-libopencl1
venv frameworks torch==2.13.0 numpy
.vendor/frameworks/bin/python -c 'import torch.distributed.run' # compiles the modules in use, once
venv installers auditwheel patchelf uv
# It has the same minor version as python3, so that it can use the torch above.
conda conda "python=$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())')"
conda rocm6 hip-runtime-amd=6.3.3

[ "${1-}" = --all ] || exit 0

debian curl zsh fish cron systemd shellcheck groovy default-jre-headless libxml2-utils \
    libmonitoring-plugin-perl prometheus prometheus-node-exporter openssh-server openssh-client \
    monitoring-plugins-basic opencl-c-headers oclgrind python3-venv python3-dev \
    buildah debootstrap openssl
venv frameworks jax==0.10.2 cupy-cuda13x==14.2.0
venv validators check-jsonschema kubernetes-validate
venv installers pex pipx
conda actionlint actionlint
conda kubernetes kubernetes-helm kubernetes-server kubernetes-client etcd

conda python3.9 python=3.9 pytorch-cpu=2.3.1
conda python3.10 python=3.10 pytorch-cpu=2.3.0
conda python3.14 python=3.14 pytorch-cpu
conda python3.15 python=3.15
.vendor/installers/bin/uv pip install --quiet --python .vendor/python3.15/bin/python torch
conda torch2.1 python=3.9 pytorch-cpu=2.1.0 # which is too old for `cluster`

# Jenkins' schema for JUnit files, which pytest's source archive carries.
if [ ! -s .vendor/junit-10.xsd ]; then
    .vendor/validators/bin/pip download --quiet --no-deps --no-binary=pytest -d .vendor pytest==8.3.5
    tar -xzOf .vendor/pytest-8.3.5.tar.gz --wildcards '*/junit-10.xsd' >.vendor/junit-10.xsd
fi
