"""The second half of a decision: who, if anyone, replaces the served model."""

from dataclasses import replace

from . import stakes
from .betting import BEATEN
from .contest import KEPT_MODELS, Contest
from .entrants import Entrant, Reign
from .ledger import Duel
from .watch import Watch

OUTGROWN = 8  # times the rows of a watched model, from which a winner is no longer much like it


def decide(contest: Contest) -> Contest:
    """Promote the best challenger that has won, or else send away the guests that are plainly worse."""
    divided = contest.with_segments_followed()
    if divided is not contest:
        return divided  # no duel has been tested on the new division
    if winners := contest.winners:
        return _promoting(contest, _best_of(winners, contest))
    hopeless = [duel for duel in contest.ledger.duels if duel.guest and duel.bets.lead < stakes.HOPELESS]
    return contest.dismiss_all(hopeless, "plainly worse than the served model")


def _best_of(winners: list[Duel], contest: Contest) -> Duel:
    """The one with the lowest loss, but a trained challenger that has seen more rows gets the benefit of doubt."""
    best, *others = winners
    for duel in others:
        lead = contest.entrant(duel).hold_out.lead_over(contest.entrant(best).hold_out)
        knows_more = not (duel.guest or best.guest) and duel.opened > best.opened
        if lead > (stakes.BEHIND if knows_more else 0):
            best = duel
    return best


def _promoting(contest: Contest, winner: Duel) -> Contest:
    entrant = contest.entrant(winner)
    hold_out = entrant.hold_out
    assert hold_out.rows is not None
    beaten = [duel for duel in contest.ledger.duels if duel is not winner]
    # A guest that another has beaten may yet be better than the winner.
    guests = [contest.entrant(duel).model for duel in beaten if duel.guest]
    reign = Reign(contest.served, hold_out, hold_out.lead)
    promoted = replace(
        contest.dismiss_all(beaten, BEATEN).close_as_won(winner),
        served=entrant.model,
        watch=_watch_after(contest, entrant),
        standard=contest.standard.for_winner(hold_out.rows.challenger),
        earlier=(*contest.earlier, reign)[-KEPT_MODELS:],
    )
    return promoted.enter_again(guests)


def _watch_after(contest: Contest, winner: Entrant) -> Watch:
    """A long watch shows a slow change best, so until the first alarm it stays on a model much like the winner."""
    watched = contest.watch.stand_in or contest.served
    alike = 0 < winner.model.trained_on < OUTGROWN * watched.trained_on
    if alike and not contest.history.alarms:
        return replace(contest.watch, stand_in=watched)
    return winner.watch
