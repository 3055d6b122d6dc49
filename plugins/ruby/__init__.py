"""Reads Ruby's heap dumps."""
