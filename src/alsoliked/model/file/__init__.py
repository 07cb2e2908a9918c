"""The model file: what it holds, its bytes, and its earlier formats."""
