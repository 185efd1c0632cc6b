#!/usr/bin/env python3
"""Prints coupons-simulated.csv: a made-up coupon experiment. No row stands for a real person.

Ten percent off wins back customers who have been away; free shipping works where stores are far.
Everyone else buys as they would have anyway, so a coupon for them only costs money.
"""

import random

ROWS = 12_000
REGIONS = ["city", "coast", "hills", "islands", "suburbs"]
ARMS = ["none", "ten percent", "free shipping"]


def row(number: int, rng: random.Random) -> str:
    days_away, orders = rng.randint(1, 180), 1 + int(rng.expovariate(0.25))
    age, region, arm = rng.randint(18, 80), rng.choice(REGIONS), rng.choice(ARMS)
    chance = 0.08 + 0.01 * min(orders, 12)
    if arm == "ten percent" and days_away > 110:
        chance += 0.25
    if arm == "free shipping" and region in ("hills", "islands"):
        chance += 0.20
    stated_age = str(age) if rng.random() > 0.1 else ""
    return f"{number:06},{days_away},{orders},{stated_age},{region},{arm},{int(rng.random() < chance)}"


def main() -> None:
    rng = random.Random(1)
    print("customer,days_away,orders,age,region,coupon,bought")
    for number in range(1, ROWS + 1):
        print(row(number, rng))


if __name__ == "__main__":
    main()
