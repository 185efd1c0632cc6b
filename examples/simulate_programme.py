#!/usr/bin/env python3
"""Prints programme-simulated.csv: a made-up experiment with two coupons and a call. No row stands for a real person.

Coupons win back customers who have been away, and the larger one the more. A call works on those who order often.
"""

import random

ROWS = 12_000
ARMS = ["none", "ten percent", "twenty percent", "call"]


def row(number: int, rng: random.Random) -> str:
    days_away = rng.randint(1, 180)
    orders = 1 + int(rng.expovariate(0.25))
    basket = round(rng.lognormvariate(4.3, 0.5))
    tier = "trade" if rng.random() < 0.1 else "retail"
    phone_ok = int(rng.random() < 0.6)

    closed = {"twenty percent": tier == "trade", "call": not phone_ok}
    open_arms = [arm for arm in ARMS if not closed.get(arm)]
    arm = rng.choice(open_arms)
    lifts = {
        "ten percent": 0.15 * (days_away > 60),
        "twenty percent": 0.4 * (days_away > 120),
        "call": 0.3 * (orders > 5),
    }
    bought = int(rng.random() < 0.08 + 0.01 * min(orders, 12) + lifts.get(arm, 0))
    return f"{number:06},{days_away},{orders},{basket},{tier},{phone_ok},{arm},{1 / len(open_arms):.4g},{bought}"


def main() -> None:
    rng = random.Random(1)
    print("customer,days_away,orders,basket,tier,phone_ok,offer,chance,bought")
    for number in range(1, ROWS + 1):
        print(row(number, rng))


if __name__ == "__main__":
    main()
