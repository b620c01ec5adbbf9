# This host, on the kernel that it is running. It cannot compare kernels.
kind: local
