"""Box annotations to training targets for anchor-based detectors."""

__version__ = "0.1.0"
