"""Starts both workers of a module, in the empty network namespace that `unshare` made for this.

TensorFlow's server listens on every interface, whatever its address. Here loopback is the only one.
"""

import fcntl
import socket
import struct
import sys

from . import run_both

SET_INTERFACE_FLAGS, UP = 0x8914, 1

with socket.socket() as handle:
    fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
run_both(*sys.argv[1:])
