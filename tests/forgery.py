from dataclasses import replace

import cvxmono as cm


def forged(history, index, *decisions):
    """The history with one decision replaced by any number of others, and sealed afresh as a forger would."""
    return cm.History().plus(map(replace, [*history[:index], *decisions, *history[index + 1 :]]))
