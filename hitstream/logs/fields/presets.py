"""The e-commerce events of the usual trackers, from their specifications.

Only the types in which a user chooses an item are taken: not a list that was shown, a removal or a refund.
"""

from collections.abc import Collection
from typing import Final

from hitstream.errors import HitstreamError, suggest
from hitstream.logs.fields.mapping import FieldMapping

_ACTION = "unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1"
_PRODUCT = "contexts_com_snowplowanalytics_snowplow_ecommerce_product_1[]"
_ADDED = "unstruct_event_com_snowplowanalytics_snowplow_add_to_cart_1"

PRESETS: Final = {
    "segment": FieldMapping(
        user=["userId", "anonymousId"],
        item="properties.products[].product_id",
        time=["timestamp"],
        details={
            "type": "event",
            "item_attributes.category": "properties.products[].category",
            "item_attributes.brand": "properties.products[].brand",
        },
        fallbacks={
            "item": ["properties.product_id"],
            "item_attributes.category": ["properties.category"],
            "item_attributes.brand": ["properties.brand"],
        },
        types=[
            "Product Clicked",
            "Product Viewed",
            "Product Added",
            "Product Added to Wishlist",
            "Wishlist Product Added to Cart",
            "Order Completed",
        ],
    ),
    "ga4": FieldMapping(
        user=["user_id", "user_pseudo_id"],
        item="items[].item_id",
        time=["event_timestamp"],
        details={
            "type": "event_name",
            "item_attributes.category": "items[].item_category",
            "item_attributes.brand": "items[].item_brand",
        },
        types=["select_item", "view_item", "add_to_cart", "add_to_wishlist", "purchase"],
        missing=["(not set)"],
    ),
    "snowplow": FieldMapping(
        user=["user_id", "domain_userid"],
        item=f"{_PRODUCT}.id",
        time=["derived_tstamp"],
        details={
            "type": f"{_ACTION}.type",
            "item_attributes.category": f"{_PRODUCT}.category",
            "item_attributes.brand": f"{_PRODUCT}.brand",
        },
        fallbacks={
            "item": ["ti_sku", f"{_ADDED}.sku"],
            "type": ["event_name"],
            "item_attributes.category": ["ti_category", f"{_ADDED}.category"],
        },
        types=["list_click", "product_view", "add_to_cart", "transaction", "transaction_item"],
    ),
}


def preset(name: str | None) -> FieldMapping | None:
    if name and name not in PRESETS:
        raise HitstreamError(f"--preset: no preset is called {name!r}. {suggest(name, PRESETS)}")
    return PRESETS[name] if name else None


def preset_hint(paths: Collection[str]) -> str:
    """For a message, if records with these fields seem to be a tracker's."""
    for name, mapping in PRESETS.items():
        if mapping.user[-1] in paths and mapping.time[0] in paths:
            return f" These look like a tracker's events: try --preset {name}."
    return ""
