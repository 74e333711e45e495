"""The GPU kit, which `benchmarks/gpu.sh` starts. Each part is a module whose `run` yields what it found."""
