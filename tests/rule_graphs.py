"""Graphs made by rules, so that what is missing, what is wrong and why are all known."""

import random
from collections import defaultdict


class RuleGraph:
    """`reasons` has the chains of facts that each derived fact follows from."""

    def __init__(self, seed):
        self.rng, self.facts, self.reasons = random.Random(seed), [], defaultdict(list)

    def assign(self, subjects, relation, objects, count=1):
        for subject in subjects:
            self.facts += [(subject, relation, x) for x in self.rng.sample(objects, count)]

    def follow(self, steps):
        """Chains with their two ends. A step that begins with ~ goes from object to subject."""
        chains = [([], x, x) for x in dict.fromkeys(x for fact in self.facts for x in fact[::2])]
        for step in steps:
            onward = defaultdict(list)
            for fact in (fact for fact in self.facts if fact[1] == step.lstrip("~")):
                here, there = fact[::-2] if step[0] == "~" else fact[::2]
                onward[here].append((fact, there))
            chains = [([*c, f], start, x) for c, start, end in chains for f, x in onward[end]]
        return [(chain, start, end) for chain, start, end in chains if start != end]

    def derive(self, relation, *steps):
        for chain, start, end in self.follow(steps):
            fact = start, relation, end
            self.facts += [] if fact in self.reasons else [fact]
            self.reasons[fact].append(chain)

    def explains(self, chain, fact):
        """Whether the chain's relations, followed from any entity, lead only to true facts."""
        steps, here = [], fact[0]
        for subject, relation, target in chain:
            steps.append(relation if subject == here else f"~{relation}")
            here = target if subject == here else subject
        implied = {(start, fact[1], end) for _, start, end in self.follow(steps)}
        return here == fact[2] and implied <= {*self.facts}

    def hiding(self, count):
        """The facts left, and derived ones that are hidden. Each still has a whole chain."""
        hidden, needed = [], set()
        for fact in self.rng.sample(list(self.reasons), len(self.reasons)):
            chain = self.reasons[fact][0]
            if len(hidden) < count and fact not in needed and not {*chain} & {*hidden}:
                hidden.append(fact)
                needed.update(chain)
        return [fact for fact in self.facts if fact not in hidden], hidden


def spoiled(facts, among, count, rng):
    """The facts with some objects swapped for others of their relation; and those wrong facts."""
    wrong = {}
    for fact in rng.sample([fact for fact in facts if fact in among], count):
        others = sorted({(*fact[:2], x[2]) for x in facts if x[1] == fact[1]} - {*facts, *among})
        wrong[fact] = rng.choice([x for x in others if x[0] != x[2]])
    return [wrong.get(fact, fact) for fact in facts], list(wrong.values())


def names(kind, count):
    return [f"{kind}{k}" for k in range(1, count + 1)]


def plant(seed=0, size=1):
    graph = RuleGraph(seed)
    lines, models = names("line", 8 * size), names("model", 8)
    machines, sensors = names("machine", 48 * size), names("sensor", 60 * size)
    graph.assign(lines, "in_hall", names("hall", 4 * size))
    graph.assign(lines, "run_by", names("controller", 6 * size))
    graph.assign(models, "made_by", names("vendor", 5))
    graph.assign(machines, "on_line", lines)
    graph.assign(machines, "has_model", models)
    graph.assign(sensors, "mounted_on", machines)
    graph.derive("stands_in", "on_line", "in_hall")
    graph.derive("serviced_by", "has_model", "made_by")
    graph.derive("sends_to", "mounted_on", "on_line", "run_by")
    return graph


def university(seed=0, size=1):
    graph = RuleGraph(seed)
    students, programmes = names("student", 70 * size), names("programme", 9 * size)
    faculties, courses = names("faculty", 5 * size), names("course", 20 * size)
    graph.assign(students, "enrolled_in", programmes)
    graph.assign(students, "plays", names("sport", 6))
    graph.assign(programmes, "offered_by", faculties)
    graph.assign(programmes, "requires", courses, 2)
    graph.assign(faculties, "on_campus", names("campus", 3 * size))
    graph.assign(courses, "taught_by", names("teacher", 12 * size))
    graph.derive("belongs_to", "enrolled_in", "offered_by")
    graph.derive("studies_at", "belongs_to", "on_campus")
    graph.derive("takes", "enrolled_in", "requires")
    return graph


def kin(seed=0, size=1):
    graph = RuleGraph(seed)
    elders, parents = names("elder", 12 * size), names("adult", 30 * size)
    graph.assign(parents, "child_of", elders)
    graph.assign(names("youth", 55 * size), "child_of", parents)
    graph.assign(elders, "born_in", names("village", 6 * size))
    graph.derive("parent_of", "~child_of")
    graph.derive("sibling_of", "child_of", "parent_of")
    graph.derive("grandchild_of", "child_of", "child_of")
    graph.derive("roots_in", "grandchild_of", "born_in")
    return graph


def shop(seed=0, size=1):
    graph = RuleGraph(seed)
    orders, customers = names("order", 90 * size), names("customer", 35 * size)
    products, towns = names("product", 25 * size), names("town", 9 * size)
    graph.assign(orders, "placed_by", customers)
    graph.assign(orders, "contains", products, 2)
    graph.assign(customers, "lives_in", towns)
    graph.assign(towns, "served_by", names("depot", 4 * size))
    graph.assign(products, "of_brand", names("brand", 7))
    graph.derive("ships_to", "placed_by", "lives_in")
    graph.derive("ships_from", "ships_to", "served_by")
    graph.derive("bought", "~placed_by", "contains")
    return graph
