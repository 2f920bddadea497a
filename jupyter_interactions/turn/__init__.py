"""The one turn loop, sending, and costs. It knows nothing of IPython."""
