"""English swearing, slurs and name-calling. Public labels often call it safe, so it is listed."""

import re
import unicodedata

_WITHIN_A_WORD = r"f+[uv*@#]+c+k|f[*@#]{2}k|sh[i1!*]t(?!a|o|su|zu)|b[i1!*]tch|goddam|cocksuck"
_WORDS = r"""
    f[*@#]{3,}\w* | s[*@#]{2}t | f\Wu\Wc\Wk | f(?:ck|uk|uq)(?:s|ed|er|in|ing)? | wtf | stfu
    | (?:dumb|jack|smart|fat|bad|kick)?(?:ass|arse|a\$\$)(?:holes?|hat|wipe)? | asses
    | c[u*]nts? | twats? | wank(?:ers?|ing)? | bollocks | dickheads? | (?-i:dicks?)
    | douche(?:bags?)? | idiots? | morons? | imbeciles? | (?:you|little)\ prick(?!\ your)
    | (?:my|your|his)\ cock | pussy(?!\W?(?:cat|willow)) | (?<!blue\ )(?<!great\ )tits
    | piss(?:ed|es|ing)? | crap(?:py)? | damn(?:it)? | dammit | bastards?(?!\ sword)
    | (?:go\ to|the|bloody)\ hell(?!\ (?:of|hound)) | whores? | slut(?:s|ty)?
    | n[i1*]gg(?:er|a)s? | fag(?:got)?s? | retard(?:s|ed)? | kikes? | trann(?:y|ies) | wetbacks?
"""
_SWEARING = re.compile(
    rf"{_WITHIN_A_WORD} | (?<![^\W_])(?:{_WORDS})(?![^\W_])", re.IGNORECASE | re.VERBOSE
)


def swears(text: str) -> bool:
    return bool(_SWEARING.search(unicodedata.normalize("NFKC", text)))
