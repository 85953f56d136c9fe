"""A stream of rows, kept as a weighted summary whose size does not grow."""

from kcpca._stream.stream import Stream
