"""Assignment and mining on tensors that are being traced."""
