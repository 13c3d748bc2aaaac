"""The heads that find boxes. Most describe their outputs as a table for one shared decoder."""
