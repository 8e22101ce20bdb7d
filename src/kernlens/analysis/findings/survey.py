from kernlens.model.sites import Kernel


class Family:
    @staticmethod
    def of(kernel: Kernel) -> Kernel:
        return kernel
