"""YOLO label files, as Ultralytics and Darknet lay them out."""

from ._read import load

__all__ = ["load"]
