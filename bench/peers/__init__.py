"""The peers, each run as a process of its own."""

# An untimed first fit of so many rows imports and compiles what pyfixest needs. They must visit
# each firm of a ring several times: with one row a firm, the effects absorb every column.
WARM_UP_ROWS = 100_000
