"""Try flash-linear-attention's kernels on this machine's card. `run.sh` keeps the package only if this succeeds.

transformers takes those kernels wherever they are installed, and has no way back to its own if they fail.
"""

import sys
from copy import deepcopy

import torch
from transformers import Qwen3_5TextConfig
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5GatedDeltaNet

from webui.core.log import log

MAX_ERROR = 0.1  # bfloat16's rounding is about a tenth of it
_HIDDEN_SIZE = 256
_TOKENS = 150  # over two chunks


def kernel_error(device: str) -> float:
    """Returns how far a recurrent layer's output and gradient in bfloat16 there are from the CPU's in float32."""
    torch.manual_seed(0)
    config = Qwen3_5TextConfig(hidden_size=_HIDDEN_SIZE, linear_num_key_heads=2, linear_num_value_heads=4)
    layer = Qwen3_5GatedDeltaNet(config, layer_idx=0)
    hidden, directions = torch.randn(2, 2, _TOKENS, _HIDDEN_SIZE)

    def output_and_gradient(device: str, dtype: torch.dtype) -> list[torch.Tensor]:
        inputs = hidden.to(device, dtype, copy=True).requires_grad_()
        outputs = deepcopy(layer).to(device, dtype)(inputs)
        [gradient] = torch.autograd.grad(outputs, inputs, directions.to(outputs))
        return [outputs.detach().float().cpu(), gradient.float().cpu()]

    pairs = zip(output_and_gradient(device, torch.bfloat16), output_and_gradient("cpu", torch.float32), strict=True)
    return float(torch.stack([(got - wanted).norm() / wanted.norm() for got, wanted in pairs]).max())


if __name__ == "__main__":
    error = kernel_error("cuda")
    log("kernel_error", error=error)
    sys.exit(0 if error <= MAX_ERROR else 1)
