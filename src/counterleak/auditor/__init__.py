"""The side that holds the training rows and the truth, and scores the attacks' guesses."""
