"""Feature helpers. Nothing here mentions a graph, but the pipeline traces them."""

import numpy as np

BLOCKED_ACCOUNTS = {13, 666}


def mask_account(account):
    if account in BLOCKED_ACCOUNTS:
        return -5
    return account


def standardise(prices):
    values = prices.numpy()
    return (values - values.mean()) / np.maximum(values.std(), 1e-6)
