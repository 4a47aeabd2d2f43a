"""Tests of demo.py."""
