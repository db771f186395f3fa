"""Searches, each written once as a pure function of fixed-shape arrays.

Their first argument, `xp`, is the array library: `keras.ops`, under which XLA compiles the whole
loop, or `kasr.search.host`, which runs it in NumPy. Token 0 is the blank and the end of a text.
"""
