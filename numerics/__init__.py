"""Compiled mathematics that knows nothing of mixtures, and the way it is compiled."""

from parsimix.numerics.compiler import entry, inlined, kernel
from parsimix.numerics.lanes import TILE, Lanes
from parsimix.numerics.structs import Struct, array
from parsimix.numerics.tiles import Tiles

__all__ = ["TILE", "Lanes", "Struct", "Tiles", "array", "entry", "inlined", "kernel"]
