"""A thin layer over llvmlite: typed values, structured control flow, JIT compilation and vector math."""
