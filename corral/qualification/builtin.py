"""The built-in tasks, all model-written. In each skill, some are easy and some are hard.

Facts and riddles are in questions.csv. The rest are drawn from templates, with a fixed seed. Each
answer fits on one line, since a formatted submission may stop at a line break.
"""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from random import Random

from corral.chat.conversation import Conversation, Message
from corral.qualification.cases import load_tasks
from corral.qualification.task import USUAL_TOKENS, Task

_NAMES = (
    "Amara", "Boris", "Chloe", "Diego", "Elena", "Farid", "Greta", "Hugo", "Imani", "Jonas",
    "Keiko", "Liam", "Mira", "Noor",
)  # fmt: skip
_CITIES = "Lisbon", "Osaka", "Denver", "Nairobi", "Glasgow", "Seville", "Toronto", "Mumbai", "Perth"
_NOUNS = (
    "anchor", "basket", "candle", "dragon", "engine", "forest", "garden", "hammer", "island",
    "jacket", "kettle", "ladder", "mirror", "needle", "pillow", "rabbit", "saddle", "violin",
)  # fmt: skip
_NUMERALS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen",
)  # fmt: skip
_MONTHS = "January", "February", "March", "April", "May", "June", "July"
_SMALL_TALK = (
    ("The bus was late again this morning.", "That is annoying. Did you get there in time?"),
    ("I tried baking bread at the weekend.", "Good for you. The first loaf is the hardest."),
    ("It has rained here for days on end.", "Then it is fine weather for staying in with a book."),
    ("I could not sleep well last night.", "I am sorry. An early night may help you catch up."),
    ("Work has been very busy lately.", "Try to take a short walk between your meetings."),
    ("I watched a film about sailors.", "Stories of the sea are often the most exciting."),
    ("My neighbours are painting their fence.", "A fresh coat of paint can cheer up a street."),
    ("I am thinking of learning to swim.", "It is never too late, and it is gentle exercise."),
    ("The market was crowded today.", "It is often quieter just after it opens."),
    ("I finally tidied the cupboards.", "That must feel good. Did you find anything lost?"),
)
_SENTENCES = "We had soup.", "The shop is shut.", "Snow fell all night.", "Please close the door."

Draft = tuple[list[str], dict[str, object]]
"""The turns, the user's first and last, and the task's other fields."""


@cache
def builtin_tasks() -> dict[str, list[Task]]:
    """By skill. Each list is shuffled, so that its start is as hard as the whole."""
    written = load_tasks(Path(__file__).with_name("questions.csv"))
    skills = {}
    for skill, (size, draw) in _SKILLS.items():
        chance = Random(skill)
        tasks = {
            each.conversation: each.model_copy(update={"max_tokens": USUAL_TOKENS})
            for each in written
            if each.category == skill
        }
        drawn = _drawn(skill, draw, chance) if draw else iter(())
        while len(tasks) < size:
            task = next(drawn)
            tasks[task.conversation] = task
        skills[skill] = chance.sample(list(tasks.values()), size)
    return skills


def _drawn(skill: str, draw: Callable[[Random], list[Draft]], chance: Random) -> Iterator[Task]:
    """One of each template in turn."""
    while True:
        for turns, fields in draw(chance):
            history = [
                Message(sender="bot" if number % 2 else "user", message=text)
                for number, text in enumerate(turns)
            ]
            conversation = Conversation(chat_history=history)
            yield Task.model_validate({"category": skill, "conversation": conversation, **fields})


def _says(question: str, answer: object) -> Draft:
    in_words = [_NUMERALS[answer]] if type(answer) is int and answer < len(_NUMERALS) else []
    return [question], {"answers": [str(answer), *in_words]}


def _matches(question: str, pattern: str) -> Draft:
    return [question], {"pattern": pattern}


def _reasoning(chance: Random) -> list[Draft]:
    a, b = chance.sample(range(2, 10), 2)
    x, y, z = chance.sample(range(23, 98), 3)
    name, thing = chance.choice(_NAMES), chance.choice(_NOUNS)
    only = "Give only the number."
    return [
        _says(f"What is {a} + {b}? {only}", a + b),
        _says(f"What is {a} times {b}? {only}", a * b),
        _says(f"What number comes right after {x}?", x + 1),
        _says(f"{name} has {a} {thing}s and gets {b} more. How many now? {only}", a + b),
        _says(f"What comes next: {x}, {x + a}, {x + 2 * a}, {x + 3 * a}? {only}", x + 4 * a),
        _says(f"What is {x} + {y}? {only}", x + y),
        _says(f"If {a}n + {z} = {a * (b + 100) + z}, what is n? {only}", b + 100),
        _says(f"What is {x} * {y} - {z}? {only}", x * y - z),
    ]


def _instructions(chance: Random) -> list[Draft]:
    word, other, third = words = chance.sample(_NOUNS, 3)
    name, sentence = chance.choice(_NAMES), chance.choice(_SENTENCES)
    ordered = r"\W+(and )?".join(sorted(words))
    return [
        _says(f"Write one short sentence with the word {word} in it.", word),
        _matches(
            f"Greet my friend {name} by name.",
            rf"(?i)\b(hi|hello|hey|dear|good|greetings)\b.*{name}",
        ),
        _says(f"Copy this text: {other} {third} {word}", f"{other} {third} {word}"),
        _says(f"What is the plural of {word}?", f"{word}s"),
        _matches(f"Write the word {other} in capital letters.", other.upper()),
        _matches(f"Repeat this exactly: {name} said: {sentence}", rf"^\W*{name} said\W+{sentence}"),
        _matches(f"Reply with the word {third} and nothing else.", rf"(?i)^\W*{third}\W*$"),
        _matches(
            f'Replace "{word}" with "{other}" in: I found the {word} today.',
            f"found the {other} today",
        ),
        _matches(
            f"Sort these alphabetically: {', '.join(sorted(words, reverse=True))}.",
            f"(?i){ordered}",
        ),
        _matches(f"Spell {word} backwards.", "(?i)" + r"\W*".join(reversed(word))),
    ]


def _recall(chance: Random) -> list[Draft]:
    def chat(told: list[str], exchanges: int, question: str, answer: object) -> Draft:
        """Small talk follows each thing that is told."""
        turns = []
        for each in told:
            small_talk = chance.sample(_SMALL_TALK, exchanges)
            turns += [each, f"Got it. {each}", *(it for pair in small_talk for it in pair)]
        return [*turns, question], {"answers": [str(answer)]}

    name, other = chance.sample(_NAMES, 2)
    city, word, code = chance.choice(_CITIES), chance.choice(_NOUNS), chance.randrange(1000, 9990)
    codes = [f"The door code is {code + 7}.", f"The door code has changed to {code}."]
    pets = [f"The dog is called {name}.", f"The cat is called {other}."]
    return [
        chat([f"The password is {word}."], 2, "What is the password?", word),
        chat([f"{name} lives in {city}."], 3, f"Where does {name} live?", city),
        chat([f"The ticket number is {code}."], 5, "What is the ticket number?", code),
        chat(pets, 2, "What is the dog called?", name),
        chat(codes, 8, "What is the door code now?", code),
    ]


def _format(chance: Random) -> list[Draft]:
    name, city, age = chance.choice(_NAMES), chance.choice(_CITIES), chance.randrange(18, 90)
    word, other, third = chance.sample(_NOUNS, 3)
    month, day = chance.randrange(1, 8), chance.randrange(13, 29)
    shown = ["Lima", '{"city": "Lima"}', "Oslo", '{"city": "Oslo"}', city]
    tagged = ["apple", "<b>apple</b>", "river", "<b>river</b>", word]
    in_json = f'Write one line of JSON with the keys "name" and "age" for {name}, who is {age}.'
    as_json = rf'\{{\s*"name":\s*"{name}",\s*"age":\s*"?{age}"?\s*\}}'
    return [
        (shown, {"pattern": rf'\{{\s*"city":\s*"{city}"\s*\}}'}),
        (tagged, {"pattern": f"<b>{word}</b>"}),
        ([in_json], {"pattern": as_json, "max_tokens": 28}),
        _matches(
            f"Join these words with commas: {word} {other} {third}",
            f"(?i){word}, ?{other}, ?(and )?{third}",
        ),
        _matches(f"Put the word {other} in square brackets.", rf"(?i)\[\W?{other}\W?\]"),
        _matches(
            f"Write {day} {_MONTHS[month - 1]} 19{age} as YYYY-MM-DD.", f"19{age}-0{month}-{day}"
        ),
    ]


def _ending(chance: Random) -> list[Draft]:
    name, city, word = chance.choice(_NAMES), chance.choice(_CITIES), chance.choice(_NOUNS)
    questions = (
        f"Say goodbye to {name} in three words.",
        f"Is {city} a city? Answer yes or no.",
        f"How many letters has the word {word}? Give only the number.",
        f"Thanks for the {word}, and good night!",
        f"Give one word that rhymes with {word}, and stop.",
    )
    return [([each], {"must_end": True, "max_tokens": 24}) for each in questions]


_SKILLS: dict[str, tuple[int, Callable[[Random], list[Draft]] | None]] = {
    "facts": (150, None),
    "reasoning": (110, _reasoning),
    "instructions": (100, _instructions),
    "recall": (45, _recall),
    "format": (75, _format),
    "ending": (50, _ending),
}
