from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hitstream.arrays import Floats, Saved
from hitstream.events import Detail
from hitstream.kernels.jit import inlined, inlined_view, record_type
from hitstream.models.operations import CodedQuery, Operations, Target
from hitstream.models.paper.factors import (
    ONE,
    FactorModel,
    Factors,
    Iterations,
    LearnRate,
    Seed,
    Vectors,
    announce_item,
    empty_vectors,
    factor_operations,
    fill,
    forget_user,
    item_to_learn,
    vector_to_learn,
)
from hitstream.models.paper.ifm_ranking import Groups, empty_groups, ifm_query, list_by_groups, rank_by_groups
from hitstream.models.settings import Settings
from hitstream.models.tables.compaction import Compaction
from hitstream.models.tables.randomness import Generator, seeded
from hitstream.models.tables.vocabulary import Sizes, members
from hitstream.ranking.products import Catalogue, empty_catalogue, finite, padded, quantise

USER, ITEM, CONTEXT, USER_VALUE, ITEM_VALUE, FORGOTTEN = range(6)
VALUE_KINDS: Final = {"context": CONTEXT, "user_attributes": USER_VALUE, "item_attributes": ITEM_VALUE}
FEATURE: Final = record_type([("kind", "i4"), ("number", "i4"), ("x", "f4")])
BIAS: Final = record_type([("w0", "f4"), ("w0_before", "f4"), ("penalty", "f4"), ("features_before", "i4")])
Penalty = Annotated[float, Field(ge=0, le=1000)]


class IfmSettings(Settings):
    factors: Factors = 40
    iterations: Iterations = 1
    learn_rate: LearnRate = 0.002
    bias_regularization: Penalty = 8.0
    """λ0 at the start: the pull on the global bias."""
    weight_regularization: Penalty = 1.0
    """λw at the start: the pull on each feature's weight."""
    regularization: Penalty = 16.0
    """λv at the start: the pull on each feature's vector."""
    context: bool = True
    """Use the context. False is the paper's contextless iFM."""
    attributes: bool = False
    """Use the attributes of users and items too. Ranking is slower."""
    seed: Seed = 0


class Scratch(NamedTuple):
    features: NDArray[Any]
    sums: Floats
    groups: Groups


class State(NamedTuple):
    """A feature's row is its vector v, then its weight w. `penalties` is laid out alike: λv, then λw."""

    users: Annotated[Vectors, Saved("users")]
    items: Annotated[Catalogue, Saved("items")]
    contexts: Annotated[Vectors, Saved("contexts")]
    user_values: Annotated[Vectors, Saved("user_values")]
    item_values: Annotated[Vectors, Saved("item_values")]
    bias: Annotated[NDArray[Any], Saved("bias")]
    penalties: Annotated[Floats, Saved("penalties")]
    features_before: Annotated[NDArray[Any], Saved("features_before")]
    rows_before: Annotated[Floats, Saved("rows_before")]
    """The rows that the previous update changed, as they were. Every other row is still as it was."""
    generator: Annotated[Generator, Saved("generator")]
    scratch: Scratch


@inlined_view
def _row(state: State, feature: Any) -> Floats:
    users, contexts, items = state.users.rows, state.contexts.rows, state.items.rows
    tables = (users, items, contexts, state.user_values.rows, state.item_values.rows)
    return tables[feature.kind][feature.number]  # type: ignore[no-any-return]


@inlined
def _list_features(state: State, settings: Any, query: CodedQuery, target: Target) -> int:
    """Write the event's non-zero features to scratch, and draw the vectors of those that are new."""
    features, vocabulary = state.scratch.features, query.vocabulary
    vector_to_learn(state.users, query.user, settings.factors, state.generator)
    item_to_learn(state.items, query, target, settings.factors, state.generator)
    features[0].kind, features[0].number, features[0].x = USER, query.user, 1
    features[1].kind, features[1].number, features[1].x = ITEM, target.item, 1
    count = 2
    for kind, vectors, values in (
        (CONTEXT, state.contexts, members(vocabulary.contexts, query.context)),
        (USER_VALUE, state.user_values, members(vocabulary.user_sets, query.user_attributes)),
        (
            ITEM_VALUE,
            state.item_values,
            members(vocabulary.item_sets, target.attributes * settings.attributes),
        ),
    ):
        for value in values:
            vector_to_learn(vectors, value, settings.factors, state.generator)
            features[count].kind, features[count].number = kind, value
            features[count].x = 1 if kind == CONTEXT else 1 / len(values)
            count += 1
    return count


@inlined
def _update(state: State, settings: Any, features: NDArray[Any]) -> None:
    bias, penalties, w, rate = state.bias[0], state.penalties, settings.factors, settings.learn_rate
    sums = state.scratch.sums
    total, squares, total_before, cross = sums[0], sums[1], sums[2], sums[3]
    for entry in range(4):
        fill(sums[entry], 0)
    for feature in features:
        x = feature.x
        row = before = _row(state, feature)
        for place, other in enumerate(state.features_before[: bias.features_before]):
            if other.kind == feature.kind and other.number == feature.number:
                before = state.rows_before[place]
        for f in range(len(row)):
            total[f] += x * row[f]
            squares[f] += x * x * row[f] * row[f]
        for f in range(len(row)):
            total_before[f] += x * before[f]
            cross[f] += x * x * row[f] * before[f]
    pairs = np.float32(0)
    for f in range(w):
        pairs += total[f] * total[f] - squares[f]
    error = ONE - (bias.w0 + total[w] + np.float32(0.5) * pairs)

    c = np.float32(-4) * rate * rate * error
    bias.penalty = max(np.float32(0), bias.penalty + c * bias.w0_before)
    penalties[w] = max(np.float32(0), penalties[w] + c * total_before[w])
    for f in range(w):
        penalties[f] = max(np.float32(0), penalties[f] + c * (total[f] * total_before[f] - cross[f]))

    step = np.float32(2) * rate
    bias.w0_before, bias.features_before = bias.w0, len(features)
    bias.w0 += step * (error - bias.penalty * bias.w0)
    for place, feature in enumerate(features):
        x, row, before = feature.x, _row(state, feature), state.rows_before[place]
        state.features_before[place] = feature
        for f in range(len(row)):
            before[f] = row[f]
        for f in range(len(row)):
            row[f] += step * (error * x * (total[f] - row[f] * x) - penalties[f] * row[f])
        row[w] = before[w] + step * (error * x - penalties[w] * before[w])


@inlined
def _learn(state: State, settings: Any, query: CodedQuery, target: Target) -> bool:
    features = state.scratch.features[: _list_features(state, settings, query, target)]
    for _ in range(settings.iterations):
        _update(state, settings, features)
    sound = finite(state.penalties) and np.isfinite(state.bias[0].w0)
    for feature in features:
        sound &= finite(_row(state, feature))
    return bool(sound) and quantise(state.items, target.item)


@inlined
def _forget(state: State, user: int) -> None:
    forget_user(state, user)
    if state.features_before[0].number == user:
        state.features_before[0].kind = FORGOTTEN
        fill(state.rows_before[0], 0)


class IFM(FactorModel):
    """Incremental factorization machine with adaptive regularization (Kitazawa, 2016), without a batch warm-up.

    ŷ = w0 + Σ w_j·x_j + Σ_{j<l} ⟨v_j, v_l⟩·x_j·x_l and e = 1 − ŷ. The user, the item and each context value have
    x = 1; the n attribute values of a user or an item have 1/n. With c = −4η²e, and a prime for the value before
    the previous update, first

        λ0 ← max(0, λ0 + c·w0′)        λw ← max(0, λw + c·Σ x_j·w_j′)
        λv_f ← max(0, λv_f + c·[(Σ x_j·v_jf)(Σ x_j·v′_jf) − Σ x_j²·v_jf·v′_jf])

    and then

        w0 += 2η(e − λ0·w0)            w_j += 2η(e·x_j − λw·w_j)
        v_jf += 2η(e·x_j·(Σ_l v_lf·x_l − v_jf·x_j) − λv_f·v_jf)

    >>> from hitstream import Event, Query
    >>> model = IFM()
    >>> for item in ["tea", *["jam"] * 30]:
    ...     model.learn(Event("u1", item))
    >>> model.recommend(Query("u2"), 1)
    ['jam']
    """

    kind = "ifm"
    settings_type = IfmSettings
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {
        "factors": (15, 40, 63),
        "iterations": (1, 2, 4),
        "learn_rate": (0.001, 0.002, 0.004, 0.01, 0.02, 0.05, 0.1),
        "bias_regularization": (0.0, 0.5, 2.0, 8.0),
        "weight_regularization": (0.0, 0.01, 0.1, 1.0, 8.0),
        "regularization": (0.01, 0.1, 0.3, 1.0, 4.0, 16.0),
    }
    operations = factor_operations(kind, _learn, ifm_query, _forget)
    _with_attributes = Operations(
        "ifm_groups", _learn, rank_by_groups, list_by_groups, _forget, announce=announce_item
    )

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        details: set[Detail] = {"context"} if self.settings.context else set()
        if self.settings.attributes:
            details |= {"user_attributes", "item_attributes"}
            self.operations = self._with_attributes
        self.details = frozenset(details)

    def renumber_items(self, items: Compaction) -> None:
        super().renumber_items(items)
        self._renumber_features(ITEM, items)

    def renumber_sets(self, kind: str, sets: Compaction, values: Compaction) -> None:
        super().renumber_sets(kind, sets, values)
        self._renumber_features(VALUE_KINDS[kind], values)

    def _renumber_features(self, kind: int, numbers: Compaction) -> None:
        features = self.state.features_before[: self.state.bias["features_before"].item()]
        theirs = features["kind"] == kind
        features["number"][theirs] = numbers.new[features["number"][theirs]]
        features["kind"][theirs & (features["number"] == numbers.blank)] = FORGOTTEN

    def allocate(self, size: Sizes) -> State:
        settings, features = self.settings, 2 + size.widest
        width = padded(settings.factors + 1)
        penalties = np.zeros(width, np.float32)
        penalties[: settings.factors] = settings.regularization
        penalties[settings.factors] = settings.weight_regularization
        bias = np.zeros(1, BIAS)
        bias["penalty"] = settings.bias_regularization
        return State(
            users=empty_vectors(size.users, width),
            items=empty_catalogue(size.items, width),
            contexts=empty_vectors(size.context_values, width),
            user_values=empty_vectors(size.user_values, width),
            item_values=empty_vectors(size.item_values, width),
            bias=bias,
            penalties=penalties,
            features_before=np.zeros(features, FEATURE),
            rows_before=np.zeros((features, width), np.float32),
            generator=seeded(settings.seed),
            scratch=Scratch(
                features=np.zeros(features, FEATURE),
                sums=np.zeros((4, width), np.float32),
                groups=empty_groups(size.item_sets, width),
            ),
        )
