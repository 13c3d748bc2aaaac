"""The host's share of a prediction, which the window and the command line have in common.

source ─load_sample─▶ Sample ─predict─▶ Result ─findings─▶ classes or boxes
"""
