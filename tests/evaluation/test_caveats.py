"""What would pass for a result, and is refused or pointed out."""

import polars as pl
import pytest

from hitstream import Event, HitstreamError, evaluate, read_log
from tests.study.support import Latest, small_frame


def notes(*arguments, **keywords):
    return " ".join(evaluate(*arguments, **keywords).warnings())


def test_the_lines_of_an_order_that_are_milliseconds_apart_are_pointed_out():
    row = pl.int_range(3000)
    orders = small_frame().with_columns(user=row // 4 % 50, timestamp=1.7e9 + row // 4 * 60 + row % 4 / 1000)
    assert "75% of events follow one of the same user within a second" in notes(orders, "popular")
    assert "within a second" not in notes(orders, "popular", learn_delay="1s") + notes(
        small_frame(), "popular"
    )


class OtherIds(Latest):
    def recommend(self, query, n):
        return [f"sku-{item}" for item in super().recommend(query, n)]


def test_lists_that_no_event_could_hit_are_pointed_out():
    assert "hold only ids that no event has, such as 'sku-" in notes(small_frame(), OtherIds)
    assert "lists of Latest are empty" in notes(small_frame(), f"{Latest.__module__}:Latest,skip=999")
    assert "sampled lists" not in notes(small_frame(), Latest)


@pytest.mark.parametrize("cell", ["i1,i2", "i1; i2", '["i1", "i2"]'])
def test_served_lists_in_another_form_are_refused(cell):
    with pytest.raises(HitstreamError, match="Part their items with"):
        read_log(small_frame().with_columns(shown=pl.lit(cell)), served="shown")


def test_served_lists_may_have_spaces_around_their_items():
    assert read_log(small_frame().with_columns(shown=pl.lit("i1 | i2")), served="shown").columns("served")


def test_an_opposite_type_is_no_slip():
    events = [Event("ann", "tea", type="unsubscribe"), Event("ann", "jam", type="buy")]
    assert "No event has the type 'subscribe'" in notes(events, "popular", score_on=["subscribe", "buy"])


def test_a_misspelt_type_is_refused_beside_a_right_one_and_an_absent_one_is_named():
    events = [Event("ann", "tea", type="view"), Event("ann", "jam", type="buy")]
    with pytest.raises(HitstreamError, match=r"veiw matches no event's type. Did you mean 'view'"):
        evaluate(events, "popular", learn_on=["veiw", "buy"])
    assert "No event has the type 'cart'" in notes(events, "popular", learn_on=["cart", "buy"])
