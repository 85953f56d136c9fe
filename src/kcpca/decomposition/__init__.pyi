from ._ccipca import CCIPCA as CCIPCA
from ._kckpca import KCKPCA as KCKPCA
from ._kernel_pca import KernelPCA as KernelPCA
