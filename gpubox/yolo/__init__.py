"""YOLO label files, as Ultralytics and Darknet lay them out."""

from ._load import load

__all__ = ["load"]
