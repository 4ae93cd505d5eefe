"""The one skorch training loop, with its optimiser, losses and callbacks."""
