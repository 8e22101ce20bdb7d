from kernlens.readers.timeline.kernel_names import device_kernel

__all__ = ["device_kernel"]
