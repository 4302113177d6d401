"""A GPU's memory, from NVIDIA's driver: the boosters do not report it."""

import ctypes
import sys
from typing import NamedTuple

_OUT_OF_MEMORY = 2


class GpuMemory(NamedTuple):
    free: int
    total: int


def gpu_memory(device: str) -> GpuMemory:
    """In bytes. It opens the device's primary context, the one that the fit then uses."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise RuntimeError(f"Cannot use the device {device}: no NVIDIA driver is here.") from error

    def call(name: str, *arguments: object) -> None:
        if (status := getattr(driver, name)(*arguments)) == _OUT_OF_MEMORY:
            raise MemoryError(f"{device} has no room for another process")
        if status:
            raise RuntimeError(f"Cannot use the device {device}: {name} gave CUDA error {status}.")

    handle, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(handle), int(device.partition(":")[2] or 0))
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), handle)
    call("cuCtxPushCurrent_v2", context)
    try:
        call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    finally:
        call("cuCtxPopCurrent_v2", ctypes.byref(context))
    return GpuMemory(free.value, total.value)
