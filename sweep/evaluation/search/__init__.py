"""Analysis of the hyperparameter search, from validation scores only. It works on unfinished runs too."""
