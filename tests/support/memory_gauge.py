"""Goes into `custom_nodes`: tells how many bytes the server's live objects hold, which resident memory blurs."""

import gc
import tracemalloc

import torch
from aiohttp import web
from server import PromptServer

NODE_CLASS_MAPPINGS = {}
leaked = []


@PromptServer.instance.routes.get("/live_bytes")
async def live_bytes(request):
    """Python's objects count from the first call. `leak` keeps that many more bytes, half of them in a tensor."""
    half = int(request.query.get("leak", 0)) // 2
    leaked.append((bytes(half), torch.empty(half, dtype=torch.uint8)))
    gc.collect()
    tracemalloc.start()
    python, _ = tracemalloc.get_traced_memory()
    storages = [found.untyped_storage() for found in gc.get_objects() if issubclass(type(found), torch.Tensor)]
    return web.json_response(python + sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values()))
