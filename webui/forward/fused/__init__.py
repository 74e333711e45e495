"""The fused decoder, and the layers and kernels that it is made of."""
