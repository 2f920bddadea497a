"""Joins prompts, tools, the conversation and views into the calls that users make."""
