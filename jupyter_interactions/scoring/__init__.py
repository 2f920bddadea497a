"""How well answers agree with a person's labels. It knows nothing of models or table libraries."""
