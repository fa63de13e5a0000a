"""The CPU, through the library that CMake builds."""
