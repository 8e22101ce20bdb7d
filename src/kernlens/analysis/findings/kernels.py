from kernlens.model.sites import Kernel


def is_reference(kernel: Kernel) -> bool:
    return kernel.is_reference
