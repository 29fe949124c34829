"""Measures rlxc beside ik_llama.cpp, the peer. Start with `python -m tools.benchmark --help`."""
