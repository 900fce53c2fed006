"""The factor models in plain numpy and 64-bit floats, from their equations. They share only the random numbers."""

import numpy as np

from hitstream.models.tables.randomness import draw_below, draw_normal, seeded


def values(details):
    cells = {name: [cell] if isinstance(cell, str) else cell for name, cell in sorted(details.items())}
    return [(name, value) for name, cell in cells.items() for value in cell]


class Twin:
    def __init__(self, settings):
        vars(self).update(settings)
        self.generator = seeded(self.seed)
        self.vectors, self.items, self.attributes = {}, [], {}

    def vector(self, *key):
        if key not in self.vectors:
            draw_normal(self.generator, drawn := np.zeros(self.factors, np.float32))
            self.vectors[key] = drawn.astype(float)
        return self.vectors[key]

    def known(self, *key):
        return self.vectors.get(key, np.zeros(self.factors))

    def learn(self, event):
        for key, given in (
            (("user", event.user), event.user_attributes),
            (("item", event.item), event.item_attributes),
        ):
            self.attributes[key] = values(given) or self.attributes.get(key, [])
        if event.item not in self.items:
            self.items.append(event.item)
        self.update(event, self.vector("user", event.user), self.vector("item", event.item))

    def descend(self, *moves):
        """Each move is a vector, its direction and its share of λ. All are worked out before any is made."""
        steps = [
            self.learn_rate * (way - share * self.regularization * vector) for vector, way, share in moves
        ]
        for (vector, _, _), step in zip(moves, steps, strict=True):
            vector += step

    def score(self, query, item):
        return self.known("user", query.user) @ self.known("item", item)


class ISGD(Twin):
    def update(self, event, a, b):
        for _ in range(self.iterations):
            self.descend((a, (1 - a @ b) * b, 1), (b, (1 - a @ b) * a, 1))


class RAISGD(ISGD):
    queue = ()

    def update(self, event, a, b):
        self.queue = [item for item in self.queue if item != event.item]
        for _ in range(self.negatives if self.queue else 0):
            self.queue.append(self.queue.pop(0))
            stale = self.vector("item", self.queue[-1])
            for _ in range(self.iterations):
                self.descend((a, (0 - a @ stale) * stale, 1))
        self.positive(event, a, b)
        self.queue.append(event.item)

    def positive(self, event, a, b):
        super().update(event, a, b)


class CORA(RAISGD):
    def positive(self, event, a, b):
        xs = [self.vector("user value", value) for value in self.attributes["user", event.user]]
        ys = [self.vector("item value", value) for value in self.attributes["item", event.item]]
        w1, w2, w3 = self.event_weight, self.user_weight / max(len(xs), 1), self.item_weight / max(len(ys), 1)
        for _ in range(self.iterations):
            self.descend(
                (a, w1 * (1 - a @ b) * b + w2 * sum((1 - a @ x) * x for x in xs), 1),
                (b, w1 * (1 - a @ b) * a + w3 * sum((1 - b @ y) * y for y in ys), 1),
                *((x, w2 * (1 - a @ x) * a, 1 / len(xs)) for x in xs),
                *((y, w3 * (1 - b @ y) * b, 1 / len(ys)) for y in ys),
            )


class CP(Twin):
    def update(self, event, a, b):
        modes = [a, b, *(self.vector("context", value) for value in values(event.context))]
        for _ in range(self.iterations):
            error = 1 - np.prod(modes, axis=0).sum()
            others = [np.prod(modes[:n] + modes[n + 1 :], axis=0) for n in range(len(modes))]
            self.descend(*((mode, error * rest, 1) for mode, rest in zip(modes, others, strict=True)))

    def score(self, query, item):
        context = [self.vectors.get(("context", value), 1) for value in values(query.context)]
        product = self.known("user", query.user) * self.known("item", item)
        for vector in context:
            product = product * vector
        return product.sum()


class IPITF(Twin):
    def update(self, event, a, chosen_u):
        chosen_c = self.vector("item for context", event.item)
        cs = [self.vector("context", value) for value in values(event.context) or [None]]
        others = [item for item in self.items if item != event.item]
        for _ in range(self.iterations if others else 0):
            other = others[draw_below(self.generator, len(others))]
            other_u, other_c = self.vector("item", other), self.vector("item for context", other)
            delta = 1 - 1 / (1 + np.exp(self.score(event, other) - self.score(event, event.item)))
            moves = [(a, delta * (chosen_u - other_u), 1), (chosen_u, delta * a, 1), (other_u, -delta * a, 1)]
            moves += [(c, delta * (chosen_c - other_c), 1) for c in cs]
            moves += [(chosen_c, delta * sum(cs), 1), (other_c, -delta * sum(cs), 1)]
            self.descend(*moves)

    def score(self, query, item):
        cs = [self.known("context", value) for value in values(query.context) or [None]]
        terms = [c @ self.known("item for context", item) for c in cs]
        return super().score(query, item) + sum(terms)


class IFM(Twin):
    def __init__(self, settings):
        super().__init__(settings)
        self.use_attributes = settings["attributes"]
        self.w0, self.w, self.before = 0.0, {}, (0.0, {}, {})
        self.l0, self.lw = self.bias_regularization, self.weight_regularization
        self.lv = np.full(self.factors, self.regularization)

    def features(self, query, item):
        x = {("user", query.user): 1, ("item", item): 1}
        x |= {("context", value): 1 for value in values(query.context) if self.context}
        of_user = values(query.user_attributes) or self.attributes.get(("user", query.user), [])
        for kind, own in ("user value", of_user), ("item value", self.attributes["item", item]):
            x |= {(kind, value): 1 / len(own) for value in own if self.use_attributes}
        return x

    def score(self, query, item):
        x = list(self.features(query, item).items())
        pairs = [self.known(*j) @ self.known(*k) * xj * xk for n, (j, xj) in enumerate(x) for k, xk in x[:n]]
        return self.w0 + sum(self.w.get(j, 0) * xj for j, xj in x) + sum(pairs)

    def update(self, event, *_):
        features = self.features(event, event.item)
        x, rate = np.array(list(features.values()))[:, None], self.learn_rate
        for _ in range(self.iterations):
            v = np.array([self.vector(*j) for j in features])
            w0_before, w_before, v_before = self.before
            v_before = np.array([v_before.get(j, self.vectors[j]) for j in features])
            error = 1 - self.score(event, event.item)
            c = -4 * rate**2 * error
            self.l0 = max(0, self.l0 + c * w0_before)
            self.lw = max(0, self.lw + c * sum(xj * w_before.get(j, 0) for j, xj in features.items()))
            change = (x * v).sum(0) * (x * v_before).sum(0) - (x**2 * v * v_before).sum(0)
            self.lv = np.maximum(0, self.lv + c * change)
            self.before = self.w0, dict(self.w), dict(self.vectors)
            self.w0 += 2 * rate * (error - self.l0 * self.w0)
            moved = v + 2 * rate * (error * x * ((x * v).sum(0) - v * x) - self.lv * v)
            for (j, xj), vector in zip(features.items(), moved, strict=True):
                self.w[j] = self.w.get(j, 0) + 2 * rate * (error * xj - self.lw * self.w.get(j, 0))
                self.vectors[j] = vector


TWINS = {"isgd": ISGD, "raisgd": RAISGD, "cora": CORA, "cp": CP, "ipitf": IPITF, "ifm": IFM}
