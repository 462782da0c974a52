import random
from fractions import Fraction

from setpoint.operators.karmada import sharing
from setpoint.operators.karmada.sharing import share


def fnv1a(text):
    value = 0x811C9DC5
    for byte in text.encode():
        value = (value ^ byte) * 0x01000193 % 2**32
    return value


def one_at_a_time(replicas, weights, uid):
    shares = dict.fromkeys(sorted(weights, reverse=bool(uid) and fnv1a(uid) % 2 == 1), 0)
    for _ in range(replicas):
        shares[
            min(shares, key=lambda name: (-Fraction(weights[name], 2 * shares[name] + 1), shares[name]))
        ] += 1
    return {name: count for name, count in shares.items() if count}


def test_it_equals_handing_out_one_at_a_time():
    rng = random.Random(1)
    for _ in range(1500):
        sizes = rng.choice([[1], [0, 1, 3, 5, 9, 15], range(1000), [2**62, 2**62 + 1, 3 * 2**62]])
        weights = {name: rng.choice(sizes) for name in rng.sample("abcdefghé", rng.randint(1, 8))}
        replicas, uid = rng.randint(0, 30), rng.choice([None, "", "é", f"{rng.getrandbits(64):x}"])
        if any(weights.values()):
            assert share(replicas, weights, uid) == one_at_a_time(replicas, weights, uid)


def test_the_steps_follow_the_clusters_and_not_the_replicas(monkeypatch):
    steps, step = [], sharing.heapreplace
    monkeypatch.setattr(sharing, "heapreplace", lambda *arguments: steps.append(step(*arguments)))
    weights = {f"c{number}": number * number + 1 for number in range(50)}
    for replicas in (10, 10**6, 2**31 - 1):
        steps.clear()
        shares = share(replicas, weights, "uid")
        assert sum(shares.values()) == replicas
        assert 0 < len(steps) <= len(weights)
        # No replica would rather be elsewhere.
        last_given = min(Fraction(weights[name], 2 * count - 1) for name, count in shares.items())
        assert all(
            Fraction(each, 2 * shares.get(name, 0) + 1) <= last_given for name, each in weights.items()
        )
