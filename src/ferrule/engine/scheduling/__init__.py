"""Sharing one model between many sequences."""
