"""The vector instructions that Numba compiles for: the host's, unless NUMBA_CPU_FEATURES says otherwise."""

from numba.core.registry import cpu_target

_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))

AVX2 = "+avx2" in _FEATURES
AVX512 = AVX2 and {"+avx512f", "+avx512bw", "+avx512dq", "+avx512vl"} <= _FEATURES
BYTE_PERMUTES = AVX512 and "+avx512vbmi" in _FEATURES
WIDTH = 16 if AVX512 else 8 if AVX2 else 4  # 32-bit lanes in a vector
