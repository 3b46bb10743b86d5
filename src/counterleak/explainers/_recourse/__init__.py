"""The parts of the `recourse` explainer. They read only the model and synthetic rows."""
