"""Every check and timing that needs a real GPU. `scripts/gpu-check` runs them."""
