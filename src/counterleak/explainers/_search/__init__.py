"""What several explainers share: neighbours, gradients and sparsification."""
