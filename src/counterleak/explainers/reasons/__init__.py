"""Principal reasons: the features that held a person back most, by their Shapley values."""
