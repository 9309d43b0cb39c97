"""A Bayesian logistic model on all candidate variables, from which the intervals on risks and odds ratios come."""
