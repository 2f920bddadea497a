"""One kernel's services; options to a plan, and a plan to a result."""
