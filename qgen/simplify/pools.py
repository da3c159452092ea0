"""The steps that treat every channel alike and alone, and never give less for a larger input."""

from qgen.ops.pools import PoolMax, PoolSum

POOLS = (PoolMax, PoolSum)
