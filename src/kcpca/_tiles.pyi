from kcpca._engine.kernel import Kernel
from kcpca._typing import Array

INSTRUCTION_SET: str

def supported_instruction_sets() -> list[str]: ...
def apply_kernel(kernel: Kernel, sums: Array) -> bool: ...
