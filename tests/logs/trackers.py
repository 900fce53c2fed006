"""Records in the shapes of the trackers' specifications, with invented values.

Of every four, one is a page view, two are about one product, and one is an order of two.
"""

import time

START = 1_700_000_000


def iso(n):
    return time.strftime("%Y-%m-%dT%H:%M:%S.250Z", time.gmtime(START + n))


def products(n):
    return [n * n % 9973 + place for place in range((0, 1, 1, 2)[n % 4])]


def user(n):
    return f"u{n * 7919 % 100_000}" if n % 3 else None


def segment(n):
    lines = [
        {
            "product_id": f"p{p}",
            "sku": f"S-{p}",
            "name": f"Thing {p}",
            "price": 19.5,
            "category": f"c{p % 40}",
            "brand": f"b{p % 7}",
            "quantity": 1,
        }
        for p in products(n)
    ]
    record = {
        "type": "track" if lines else "page",
        "messageId": f"m-{n}",
        "userId": user(n),
        "anonymousId": f"a{n // 20}",
        "timestamp": iso(n),
        "sentAt": iso(n),
        "receivedAt": iso(n + 1),
        "context": {
            "ip": f"192.0.2.{n % 250}",
            "locale": "en-GB",
            "library": {"name": "analytics.js", "version": "2"},
            "page": {
                "path": f"/p/{n}",
                "referrer": "",
                "title": "Shop",
                "url": f"https://shop.example/p/{n}",
            },
            "traits": {"email": f"{n}@example.com"},
        },
    }
    if len(lines) == 2:
        order = {"order_id": f"o{n}", "total": 39.0, "currency": "EUR", "products": lines}
        return record | {"event": "Order Completed", "properties": order}
    if lines:
        return record | {"event": ("Product Viewed", "Product Added")[n % 4 - 1], "properties": lines[0]}
    return record | {"properties": {"path": "/"}}


def ga4(n):
    def parameter(key, text=None, number=None):
        values = {"string_value": text, "int_value": number, "float_value": None, "double_value": None}
        return {"key": key, "value": values}

    return {
        "event_date": iso(n)[:10].replace("-", ""),
        "event_timestamp": str((START + n) * 10**6 + 250_000),
        "event_name": ("page_view", "view_item", "add_to_cart", "purchase")[n % 4],
        "event_params": [
            parameter("page_location", f"https://shop.example/p/{n}"),
            parameter("page_title", "Shop"),
            parameter("ga_session_id", number=str(n // 20)),
        ],
        "user_id": user(n),
        "user_pseudo_id": f"a{n // 20}",
        "user_properties": [],
        "user_first_touch_timestamp": str(START * 10**6),
        "user_ltv": {"revenue": 0.0, "currency": "USD"},
        "device": {"category": "mobile", "operating_system": "Android", "language": "en-gb"},
        "geo": {"country": "Portugal", "city": "Porto"},
        "platform": "WEB",
        "items": [
            {
                "item_id": f"p{p}",
                "item_name": f"Thing {p}",
                "item_brand": f"b{p % 7}",
                "item_variant": "(not set)",
                "item_category": f"c{p % 40}",
                "price": 19.5,
                "quantity": "1",
            }
            for p in products(n)
        ],
    }


ACTION = "unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1"
PRODUCT = "contexts_com_snowplowanalytics_snowplow_ecommerce_product_1"


def snowplow(n):
    record = {
        "app_id": "shop",
        "platform": "web",
        "collector_tstamp": iso(n + 1),
        "dvce_created_tstamp": iso(n),
        "derived_tstamp": iso(n),
        "event": "unstruct" if n % 4 else "page_view",
        "event_name": "snowplow_ecommerce_action" if n % 4 else "page_view",
        "event_id": f"e-{n}",
        "user_id": user(n),
        "user_ipaddress": f"192.0.2.{n % 250}",
        "user_fingerprint": "1242",
        "domain_userid": f"a{n // 20}",
        "domain_sessionidx": 3,
        "page_url": f"https://shop.example/p/{n}",
        "geo_country": "PT",
        "ti_sku": None,
        "ti_category": None,
        "contexts_com_snowplowanalytics_snowplow_web_page_1": [{"id": f"w-{n}"}],
    }
    if n % 4:
        record[ACTION] = {"type": ("product_view", "add_to_cart", "transaction")[n % 4 - 1]}
        record[PRODUCT] = [
            {
                "id": f"p{p}",
                "name": f"Thing {p}",
                "category": f"c{p % 40}",
                "brand": f"b{p % 7}",
                "price": 19.5,
                "currency": "EUR",
            }
            for p in products(n)
        ]
    return record


RECORDS = {"segment": segment, "ga4": ga4, "snowplow": snowplow}
