"""The kernel's end of the line to the JupyterLab extension."""
