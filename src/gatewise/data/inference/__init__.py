"""Inference of a `ReadPlan`: column roles, layout, time column and sample boundaries.

`Planner` infers a plan from the data and the options. `SchemaPlanner` builds one from a model's schema. Neither opens
a file or loads pandas. `TablePlanner` and `SchemaTablePlanner` add the decisions about tables, and only they import the
remaining modules, so reading an array does not load those.
"""
