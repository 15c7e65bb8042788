"""Ends the benchmark's own server when the command dies. It stands alone, in that server's custom_nodes.

After `kill -9` the server would otherwise keep the GPU's memory, which the resumed run needs.
"""

import os
import threading

import psutil

NODE_CLASS_MAPPINGS: dict[str, type] = {}


def exit_with(command: int) -> None:
    try:
        psutil.Process(command).wait()
    finally:
        os._exit(1)


if command := os.environ.get("CONFORM_COMMAND_PID"):
    threading.Thread(target=exit_with, args=[int(command)], daemon=True).start()
