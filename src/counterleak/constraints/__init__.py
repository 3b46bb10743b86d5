"""What a counterfactual may change: the user's specification, and the feasible set."""
