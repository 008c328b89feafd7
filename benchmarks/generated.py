"""An invented economy of any size, with five facts an entity, hubs by Zipf's law, and four rules.

A person lives where their company is, is a citizen of the country where they live, and knows those
who know them. A product is made in its maker's country. Purchases follow no rule.
"""

from pathlib import Path

import numpy as np

Array = np.ndarray
SHARES = {"person": 0.7, "product": 0.2, "company": 0.08, "city": 0.02}
RULED = ("lives_in", "citizen_of", "knows", "made_in")
# How often the first two rules fail.
EXCEPTIONS = 0.1
TEST_FACTS = 1000


def economy(entities: int, seed: int = 0) -> list[tuple[str, str, str, Array, Array]]:
    """For each relation: the subjects' kind, its name, the objects' kind, and their numbers."""
    rng = np.random.default_rng(seed)
    count = {kind: round(share * entities) for kind, share in SHARES.items()}
    count["country"] = round(entities**0.5 / 5)

    def popular(kind: str, draws: int) -> Array:
        """Each at least once, as far as the draws go."""
        odds = 1 / np.arange(1, count[kind] + 1)
        drawn = rng.choice(count[kind], draws, p=odds / odds.sum())
        drawn[: count[kind]] = np.arange(min(count[kind], draws))
        return rng.permutation(drawn)

    def mostly(ruled: Array, kind: str) -> Array:
        return np.where(rng.random(len(ruled)) < EXCEPTIONS, popular(kind, len(ruled)), ruled)

    people, products = np.arange(count["person"]), np.arange(count["product"])
    country, seat = popular("country", count["city"]), popular("city", count["company"])
    employer, maker = popular("company", len(people)), popular("company", len(products))
    home = mostly(seat[employer], "city")
    colleagues = np.argsort(employer, kind="stable")
    pairs = np.stack([colleagues, np.roll(colleagues, 1)])
    buyers = rng.integers(len(people), size=entities)
    return [
        ("city", "in_country", "country", np.arange(len(country)), country),
        ("company", "based_in", "city", np.arange(len(seat)), seat),
        ("person", "works_at", "company", people, employer),
        ("person", "lives_in", "city", people, home),
        ("person", "citizen_of", "country", people, mostly(country[home], "country")),
        ("person", "knows", "person", pairs.ravel(), pairs[::-1].ravel()),
        ("product", "made_by", "company", products, maker),
        ("product", "made_in", "country", products, country[seat[maker]]),
        ("person", "bought", "product", buyers, popular("product", entities)),
    ]


def write_economy(folder: Path, entities: int) -> None:
    """`facts.tsv`; and `test.tsv`, with facts of the ruled relations that the other lacks."""
    folder.mkdir(exist_ok=True)
    rng, tested = np.random.default_rng(1), min(TEST_FACTS, entities // 10) // len(RULED)
    with open(folder / "facts.tsv", "w") as facts, open(folder / "test.tsv", "w") as test:
        for first, relation, second, subjects, objects in economy(entities):
            hidden = {*rng.choice(len(subjects), tested * (relation in RULED), False).tolist()}
            for k, (s, o) in enumerate(zip(subjects.tolist(), objects.tolist(), strict=True)):
                (test if k in hidden else facts).write(f"{first}{s}\t{relation}\t{second}{o}\n")
