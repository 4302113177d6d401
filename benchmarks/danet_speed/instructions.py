"""Time a CPU that has AVX-512 as if it had only AVX2."""

import os

AVX2_ONLY = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def follow_torch() -> None:
    """If torch is limited to AVX2, so are the kernels. Call it before any is compiled."""
    if os.environ.get("ATEN_CPU_CAPABILITY") == "avx2":
        from llvmlite import binding

        binding.get_host_cpu_name = lambda: "skylake"
        binding.get_host_cpu_features = lambda: binding.FeatureMap(avx=True, avx2=True, fma=True)
