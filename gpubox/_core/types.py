"""The types in public signatures."""

from typing import Literal

BackendName = Literal["cuda", "numba", "numpy"]
AnchorForce = Literal["bipartite", "last", "first", "ties", "ties-last"]
