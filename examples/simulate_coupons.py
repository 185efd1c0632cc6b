#!/usr/bin/env python3
"""Prints the tables of a made-up coupon programme. No row stands for a real person.

    simulate_coupons.py                            coupons-simulated.csv, the first experiment
    simulate_coupons.py customers                  other customers, who have had no coupon yet
    simulate_coupons.py orders CUSTOMERS SCORES    their orders, once they got the actions in a CSV file of scores

Ten percent off wins back customers who have been away; free shipping works where stores are far.
Everyone else buys as they would have anyway, so a coupon for them only costs money.
"""

import csv
import random
import sys
from pathlib import Path

ROWS = 12_000
NEW_CUSTOMERS = range(100_001, 140_001)
REGIONS = ["city", "coast", "hills", "islands", "suburbs"]
ARMS = ["none", "ten percent", "free shipping"]


def chance_of_buying(days_away: int, orders: int, region: str, arm: str) -> float:
    chance = 0.08 + 0.01 * min(orders, 12)
    if arm == "ten percent" and days_away > 110:
        chance += 0.25
    if arm == "free shipping" and region in ("hills", "islands"):
        chance += 0.20
    return chance


def row(number: int, rng: random.Random) -> str:
    days_away, orders = rng.randint(1, 180), 1 + int(rng.expovariate(0.25))
    age, region, arm = rng.randint(18, 80), rng.choice(REGIONS), rng.choice(ARMS)
    stated_age = str(age) if rng.random() > 0.1 else ""
    bought = rng.random() < chance_of_buying(days_away, orders, region, arm)
    return f"{number:06},{days_away},{orders},{stated_age},{region},{arm},{int(bought)}"


def print_experiment() -> None:
    rng = random.Random(1)
    print("customer,days_away,orders,age,region,coupon,bought")
    for number in range(1, ROWS + 1):
        print(row(number, rng))


def print_customers() -> None:
    rng = random.Random(2)
    print("customer,days_away,orders,age,region")
    for number in NEW_CUSTOMERS:
        print(row(number, rng).rsplit(",", 2)[0])


def read(path: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def print_orders(customers_path: str, scores_path: str) -> None:
    rng = random.Random(3)
    actions = {score["customer"]: score["action"] for score in read(scores_path)}
    print("customer,amount")
    for customer in read(customers_path):
        arm = actions[customer["customer"]]
        if rng.random() < chance_of_buying(
            int(customer["days_away"]), int(customer["orders"]), customer["region"], arm
        ):
            print(f"{customer['customer']},{rng.randint(20, 120)}")


def main() -> None:
    match sys.argv[1:]:
        case []:
            print_experiment()
        case ["customers"]:
            print_customers()
        case ["orders", customers, scores]:
            print_orders(customers, scores)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
