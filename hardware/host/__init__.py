"""The computer that kgc runs on: compiled kernels, threads, memory and stored records."""
