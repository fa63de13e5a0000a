"""The code that the CUDA and AMD back ends share, since their driver interfaces are parallel."""
