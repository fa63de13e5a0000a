"""The supervisor: it finds devices, runs checks in workers, and reaches the verdict."""
