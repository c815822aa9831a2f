"""Importing the detector libraries offline, and undoing what that does to the process."""

import os
import sys
from functools import cache
from importlib import import_module
from tempfile import TemporaryDirectory
from types import ModuleType

import numpy as np
from PIL import Image


class _NoOperators(ModuleType):
    """mmdet checks at import that mmcv has its compiled operators. ATSS calls none."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)


@cache
def _settings_folder():
    return TemporaryDirectory(prefix="gpubox-peers-")


def import_peer(name):
    import torch  # Before ultralytics, which would leave it one thread.

    folder = _settings_folder().name
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="False", YOLO_CONFIG_DIR=folder)
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=folder)
    sys.modules.setdefault("mmcv._ext", _NoOperators("mmcv._ext"))

    environment, patched = dict(os.environ), (Image.open, torch.save)
    try:
        with np.printoptions():
            return import_module(name)
    finally:
        Image.open, torch.save = patched
        torch.set_printoptions(profile="default")
        for added in os.environ.keys() - environment:
            del os.environ[added]
        os.environ.update(environment)
