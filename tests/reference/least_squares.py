"""The half-steps of ALS, as the textbooks write them."""

import numpy as np


def explicit(ratings, fixed, offsets, penalties):
    solutions = []
    for row, penalty in zip(ratings, penalties, strict=True):
        rated = ~np.isnan(row)
        matrix = fixed[rated].T @ fixed[rated] + penalty * np.eye(fixed.shape[1])
        solutions.append(np.linalg.solve(matrix, fixed[rated].T @ (row - offsets)[rated]))
    return np.array(solutions)


def implicit(weights, fixed, penalty):
    solutions = []
    for row in np.nan_to_num(weights):
        confidence = 1 + np.abs(row)
        matrix = fixed.T @ (confidence[:, None] * fixed) + penalty * np.eye(fixed.shape[1])
        solutions.append(np.linalg.solve(matrix, fixed.T @ (confidence * (row > 0))))
    return np.array(solutions)


def implicit_loss(weights, users, items, penalty):
    weights = np.nan_to_num(weights)
    errors = (1 + np.abs(weights)) * ((weights > 0) - users @ items.T) ** 2
    return errors.sum() + penalty * (np.sum(users**2) + np.sum(items**2))
