"""Everything that is displayed: widgets, the static record and the terminal."""
