"""PyTorch code that makes the embedded networks. Nothing imports it at run time."""
