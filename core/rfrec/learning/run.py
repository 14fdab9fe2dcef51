"""One run of the learner: try each part on the latest events, and keep those that pass."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from rfrec.formulas import Floats
from rfrec.interactions import Interactions
from rfrec.learning.blend.examples import MIN_EXAMPLES
from rfrec.learning.fit import Fitted, fit_parts, prepared
from rfrec.learning.holdout import Holdout
from rfrec.learning.kernels.ranges import start
from rfrec.learning.options import DEFAULT_OPTIONS, Options
from rfrec.learning.parts import PARTS
from rfrec.learning.protocol import Trial
from rfrec.learning.report import Verdict
from rfrec.model import Network
from rfrec.ratings import Ratings

MIN_EVENTS = 1_000
"""With fewer, a held-out score would be mostly chance."""
MIN_SCORED = 20
MANY_EVENTS, QUICK_ROUNDS = 2_000_000, 5
"""With this many events, the factors that are only tried get this many rounds, which is enough to judge."""
LONG_RUN_EVENTS = 20_000_000
CLEARLY = 2.0
"""A part is left out only if it trails its stand-in by this many standard errors of their difference."""
DIVERGED = "the fit diverged"


def learn(
    events: Interactions | Ratings, options: Options = DEFAULT_OPTIONS, version: str = ""
) -> tuple[Fitted, dict[str, Verdict]]:
    """A model of the parts that passed, and the verdict on each part that the events hold enough for."""
    events = prepared(events, options)
    verdicts = {
        name: Verdict(part.metric, part.stand_in)
        for name, part in PARTS.items()
        if part.applies_to(events) and (name == "weights" or not options.weights_only)
    }
    fit_all: Callable[[], Fitted] = partial(fit_parts, events, list(verdicts), options, version)
    with np.errstate(all="ignore"):
        network = None
        if len(events) >= MIN_EVENTS:
            holdout = Holdout(events, options)
            rounds = options.rounds if len(events) < MANY_EVENTS else min(options.rounds, QUICK_ROUNDS)
            earlier = fit_parts(holdout.train, verdicts, replace(options, rounds=rounds))
            earlier = _without_diverged(earlier, verdicts)
            # The trial keeps only one core busy. In a long run, sparing its memory is worth more than that.
            fit_all = start(fit_all, options.threads if len(events) < LONG_RUN_EVENTS else 1)
            trial = holdout.trial(earlier.model, earlier.user_weights)
            del holdout, earlier
            network = _judge(trial, verdicts, options)
            del trial
        fitted = _without_diverged(fit_all().with_network(network), verdicts)
    for name, verdict in verdicts.items():
        # Neighbours that make poor lists still serve `similar`, and are one of the blend's signals.
        if verdict.reason and (name != "neighbours" or verdict.reason == DIVERGED):
            fitted = fitted.without(name)
    if "blend" in verdicts and fitted.model.blend is None and verdicts["blend"].reason is None:
        del verdicts["blend"]
    if (neighbours := fitted.model.neighbours) and verdicts["neighbours"].reason:
        model = replace(fitted.model, neighbours=replace(neighbours, make_lists=False))
        fitted = Fitted(model, fitted.user_weights)
    return fitted, verdicts


def _judge(trial: Trial, verdicts: dict[str, Verdict], options: Options) -> Network | None:
    """Fill in the verdicts, each against what would serve without that part. Returns the blend's network."""
    shipped, network = set[str](), start(partial(trial.examples.network, options), options.threads)
    for name, verdict in verdicts.items():
        if verdict.reason is None and (name != "blend" or len(trial.examples) >= MIN_EXAMPLES):
            verdicts[name] = _compare(verdict, *PARTS[name].scores(trial, shipped, options))
            if verdicts[name].reason is None:
                shipped.add(name)
    return network()


def _compare(verdict: Verdict, own: Floats, stand_in: Floats) -> Verdict:
    if len(own) < MIN_SCORED:
        return verdict
    score, baseline, losses = float(own.mean()), float(stand_in.mean()), stand_in - own
    if verdict.metric == "rmse":
        score, baseline, losses = score**0.5, baseline**0.5, -losses
    worse = f"held-out {verdict.metric} is {score:.4f}, against {baseline:.4f} for {verdict.stand_in}"
    passes = losses.mean() <= CLEARLY * losses.std() / len(losses) ** 0.5
    return structs.replace(verdict, score=score, baseline=baseline, reason=None if passes else worse)


def _without_diverged(fitted: Fitted, verdicts: dict[str, Verdict]) -> Fitted:
    for name, verdict in verdicts.items():
        if fitted.has_diverged(name):
            verdicts[name] = structs.replace(verdict, reason=DIVERGED)
            fitted = fitted.without(name)
    return fitted if fitted.model.neighbours else fitted.without("blend")
