"""The extraction check: how cheaply an outsider can copy the model."""
