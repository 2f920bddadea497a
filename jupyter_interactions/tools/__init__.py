"""What the model may call, and approval."""
