"""Puts a stand-in for NVIDIA's management library behind the real `pynvml`, in every process of a simulation."""

import pynvml

from tests.simulated import gpus


class SimulatedLibrary:
    """The functions of libnvidia-ml that evalcore calls. Each writes through its pointers, and returns a status."""

    def nvmlInitWithFlags(self, flags):
        return 0

    def nvmlSystemGetDriverVersion(self, text, size):
        text.value = gpus.read()[0]["driver"].encode()
        return 0

    def nvmlDeviceGetCount_v2(self, count):
        count._obj.value = len(gpus.read())
        return 0

    def nvmlDeviceGetHandleByIndex_v2(self, index, handle):
        handle._obj.index = index.value
        return 0

    def nvmlDeviceGetName(self, handle, text, size):
        text.value = gpus.read()[handle.index]["name"].encode()
        return 0

    def nvmlDeviceGetUUID(self, handle, text, size):
        text.value = f"GPU-sim-{handle.index}".encode()
        return 0

    def nvmlDeviceGetCudaComputeCapability(self, handle, major, minor):
        major._obj.value, minor._obj.value = gpus.read()[handle.index]["capability"]
        return 0

    def nvmlDeviceGetMemoryInfo(self, handle, memory):
        gpu = gpus.read()[handle.index]
        memory._obj.used, memory._obj.total = gpu["others"], gpu["memory"]
        return 0

    def nvmlDeviceGetUtilizationRates(self, handle, rates):
        rates._obj.gpu = gpus.read()[handle.index]["use"]
        return 0


pynvml.nvmlLib = SimulatedLibrary()
