"""Measuring algorithms on held-out data: splits, metrics, cross-validation and the report.

`evaluating.evaluate` is the entry point. It picks a split (`split_plans`), turns each fold into the users
and ratings to test on (`holdout`), fits and scores every algorithm (`cross_validation`, `scoring`), and
averages the scores with confidence intervals (`results`), which `report` shows.
"""
