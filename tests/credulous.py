import cvxmono as cm


class Credulous(cm.Rule):
    """Promotes every challenger, so that a measurement has something to catch."""

    def start(self):
        return None

    def step(self, state, look):
        return state, [cm.Ruling(entrant, "promoted") for entrant in look.entrants]
