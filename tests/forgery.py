import cvxmono as cm


def forged(history, index, *decisions):
    """The history with one decision replaced by any number of others."""
    return cm.History([*history[:index], *decisions, *history[index + 1 :]])
