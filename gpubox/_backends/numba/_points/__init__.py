"""The point rules: each box claims, each point resolves, and then the targets are written."""

from ._image import assign_points

__all__ = ["assign_points"]
