"""AMD GPUs, through the HIP runtime and the files of the amdgpu driver."""
