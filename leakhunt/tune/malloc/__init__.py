"""Runs a program under several settings of malloc."""
