"""Softmax and logistic regression on a few dense features, solved by Newton's method."""
