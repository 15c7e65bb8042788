"""A Flux network as next month's model: another class, other attribute names, and its tokens in another order."""

import copy

import comfy.model_patcher
import torch
from comfy.ldm.modules import attention
from torch import nn


def picture_first(text, picture):
    return torch.cat([picture, text])


class Layer(nn.Module):
    """Shows the host's attention the block's tokens in the order given, which changes no result."""

    def __init__(self, block, owner):
        super().__init__()
        self.inner, self.owner = block, lambda: owner

    def forward(self, *args, transformer_options, **kwargs):
        def reordered(_backend, q, k, v, heads, **options):
            owner, tokens = self.owner(), torch.arange(q.shape[2])
            order = owner.order(tokens[: owner.text_tokens], tokens[owner.text_tokens :])
            q, k, v = (owner.tamper(x[:, :, order]) for x in (q, k, v))
            options = {"skip_reshape": True, "mask": options["mask"], "transformer_options": transformer_options}
            return owner.attend(q, k, v, heads, **options)[:, order.argsort()]

        inner = transformer_options | {"optimized_attention_override": reordered}
        return self.inner(*args, transformer_options=inner, **kwargs)


class NextMonthsNetwork(nn.Module):
    def __init__(self, flux, order, tamper, attend):
        super().__init__()
        flux = copy.deepcopy(flux)
        for blocks in (flux.double_blocks, flux.single_blocks):
            for index, block in enumerate(blocks):
                blocks[index] = Layer(block, self)
        for index, part in enumerate(flux.children()):
            self.add_module(f"part_{index}", part)
        self.dtype, self.run, self.order, self.tamper, self.attend = flux.dtype, flux.forward, order, tamper, attend

    def forward(self, x, timestep, context, **kwargs):
        self.text_tokens = context.shape[1]
        return self.run(x, timestep, context, **kwargs)


def disguised(patcher, order=picture_first, tamper=lambda x: x, attend=attention.attention_pytorch):
    model = copy.copy(patcher.model)
    model._modules = dict(model._modules)
    model.model_config = type("NextMonth", (type(model.model_config),), {})(model.model_config.unet_config)
    with torch.inference_mode():
        model.diffusion_model = NextMonthsNetwork(patcher.model.diffusion_model, order, tamper, attend)
    return comfy.model_patcher.ModelPatcher(model, patcher.load_device, patcher.offload_device)
