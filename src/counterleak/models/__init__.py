"""Users' classifiers and the built-in ones, behind one interface."""
