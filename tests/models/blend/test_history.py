"""blend's pool of pages, against a list for each user."""

from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from hitstream import Event, Spec
from hitstream.models.blend.signals.history import PAGE

MEMORY = 8


def kept(model, user):
    """The items in the user's pages, oldest first, and those among their favourites."""
    history, names, items = model.state.history, model.vocabulary.items.names, []
    head = history.users[model.vocabulary.users.numbers[user]]
    page, row = head["page"], head["favourites"]
    while page:
        items[:0] = [names[moment["item"]] for moment in history.pages[page] if moment["used"]]
        page = history.page_before[page]
    return items, {
        names[item] for item in history.favourites.items[row, : history.favourites.heads[row]["used"]]
    }


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from([*"01234567" * 4, None])), min_size=50, max_size=200
    )
)
def test_pages_hold_the_latest_events_and_favourites_the_rest(happenings):
    model, histories = Spec.of("blend", memory=MEMORY).build(), defaultdict(list)
    for time, (user, item) in enumerate(happenings):
        if item is None:
            model.forget(user)
            histories.pop(user, None)
        else:
            model.learn(Event(user, item, time))
            histories[user].append(item)
    in_use = 0
    for user, items in histories.items():
        latest, favourites = kept(model, user)
        assert min(len(items), MEMORY - PAGE + 1) <= len(latest) <= MEMORY
        assert (latest, favourites) == (items[-len(latest) :], set(items[: -len(latest)]))
        in_use += len(latest)
    assert model.state.history.pages["used"].sum() == in_use
    assert model.state.history.pool["pages"] <= 3 * MEMORY // PAGE
