"""Small neural networks: trained many at a time in JAX, and evaluated in NumPy."""
