"""Programs that the tests run as processes of their own."""

import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.processes import run

LOCAL = {
    "CUDA_VISIBLE_DEVICES": "",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "no_grpc_proxy": "127.0.0.1",
}


def run_program(name, *arguments, prefix=()):
    return run(*prefix, sys.executable, "-m", f"{__name__}.{name}", *map(str, arguments), **LOCAL)


def run_both(name, folder):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda rank: run_program(name, rank, folder), range(2)))
