"""Agent and skill files, delegation and managed agents."""
