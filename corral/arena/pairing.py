"""Who meets whom in the next battle."""

from collections.abc import Mapping
from random import Random


def choose_pair(battles_by_model: Mapping[str, int], random: Random) -> tuple[str, str]:
    """Two different models, in random order.

    One is drawn in inverse proportion to its battles so far. Its opponent is drawn evenly, since
    newcomers that met only each other would learn nothing about their place among the rest.
    """
    models = sorted(battles_by_model)
    [needy] = random.choices(models, [1 / (1 + battles_by_model[model]) for model in models])
    opponent = random.choice([model for model in models if model != needy])
    return (needy, opponent) if random.random() < 0.5 else (opponent, needy)
