"""Requests out, steps and errors in. The only package that imports `google.genai`."""
