"""Trees of boxes, with which a kernel passes over most of them unseen."""
