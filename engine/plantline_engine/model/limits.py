"""The stated limits. Input past one is refused."""

DEFINITION_BYTES = 4 * 2**20
DEFINITION_VALUES = 100_000  # aliases can make a small file huge
NODES = 1000
CHAIN_DEPTH = 16  # runs that start each other, by calls or through topics
VISITS = 1_000_000  # of one run: each item of a loop, and each node for each item
NESTING = 64
PAYLOAD_BYTES = 16 * 2**20
REASON_LENGTH = 500
