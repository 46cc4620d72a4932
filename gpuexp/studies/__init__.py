"""What a study asks and claims, as data. Both the planner and the readers of results use it."""
