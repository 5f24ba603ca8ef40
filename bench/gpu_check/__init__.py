"""Tests and measures the CUDA back end on a GPU. See docs/gpu-check.md.

It runs on machines where nothing can be installed, so it needs only Python 3.10's own library.
"""
