"""A made-up shop's orders, with planted pairs, trends and habits."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

END = datetime(2024, 6, 30, 12)
COLUMNS = ["customer", "item", "quantity", "time", "order_id", "country"]


def orders():
    """Customers c0 to c199 buy tea-0 to tea-19 if even, and pot-0 to pot-19 if odd. Besides:

    - nearly every order has a bag, and a kettle nearly always comes with a filter;
    - in the last week everybody starts to buy fans, and those in France berets;
    - guests buy maps with pens;
    - "solo", the only customer in Brazil, orders the same two secrets every day of the last week;
    - "regular" has habits.
    """
    rng, rows = np.random.default_rng(0), []

    def order(customer, days_ago, items, country, quantity=1):
        time, number = END - timedelta(days=days_ago), f"o{len(rows)}"
        rows.extend((customer, item, quantity, time, number, country) for item in items)

    for customer in range(200):
        family, country = ("tea", "pot")[customer % 2], "France" if customer < 80 else "Spain"
        for days_ago in rng.uniform(0, 70, 10):
            items = {f"{family}-{number}" for number in rng.integers(0, 20, 2)}
            items |= {"bag"} if rng.random() < 0.9 else set()
            if rng.random() < 0.05:
                items |= {"kettle", "filter"} if rng.random() < 0.8 else {"kettle"}
            items |= {"fan"} if rng.random() < (0.4 if days_ago < 7 else 0.01) else set()
            items |= {"beret"} if country == "France" and days_ago < 7 and rng.random() < 0.6 else set()
            order(f"c{customer}", days_ago, sorted(items), country)
    for days_ago in range(5, 70, 5):
        order(None, days_ago, ["map", "pen"], "Spain")
    for days_ago in range(7):
        order("solo", days_ago, ["secret-a", "secret-b"], "Brazil")
    habits = {"coffee": (59, 39, 19), "soap": (61, 41, 21, 1), "gift": (3,), "nappies": (69, 68, 67, 66, 65)}
    for item, days in habits.items():
        for days_ago in days:
            order("regular", days_ago, [item], "Spain")
    order("regular", 3.001, ["gift"], "Spain")
    order("c0", 1, ["kettle", "filter"], "France", quantity=-1)
    return pl.DataFrame(rows, COLUMNS, orient="row")


def catalogue():
    """It has two more items than the orders: a tea and a pot."""
    rows = [
        (f"{family}-{number}", f"{words} number {number}", family, str(number), f"{2.5 * number:.2f} €")
        for family, words in (("tea", "Green leaf tea"), ("pot", "Cast iron pot"))
        for number in range(21)
    ]
    return pl.DataFrame(rows, ["item", "title", "family", "stock", "price"], orient="row")
