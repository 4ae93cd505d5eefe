"""Architectures, and what a plugin needs to write one."""
