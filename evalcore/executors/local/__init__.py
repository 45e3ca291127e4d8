"""Runs on the CPU and the GPUs of this machine."""
