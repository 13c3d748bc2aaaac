"""The Optimize workspace: the goal, the winner, and every variant in one table and one plot."""
