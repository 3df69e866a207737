"""Installs and runs brokers and clients, for the interop suite and the benchmarks."""
