"""Put users' classifiers and the built-in ones behind one interface, `Model`."""
