"""Text and `@` references to content blocks."""
