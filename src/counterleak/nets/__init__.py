"""Small neural networks, which are trained in JAX and evaluated in NumPy."""
