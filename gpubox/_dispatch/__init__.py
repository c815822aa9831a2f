"""From a public call to a backend and back."""
