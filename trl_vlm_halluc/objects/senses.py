"""Tell a noun from the verb or adjective that is spelled like it, by the words around it."""

from collections.abc import Callable
from itertools import takewhile

from .english import (
    ADJECTIVES,
    AFTER_A_NOUN,
    COLOURS,
    DETERMINERS,
    FUNCTION_WORDS,
    MODALS,
    POSSESSIVES,
    SINGULAR_DETERMINERS,
    SUBJECT_PRONOUNS,
    determiner_of,
    looks_adjective,
    looks_plural,
    plurals,
    word_set,
)

_VERBS = word_set("""
    train bear ski skateboard snowboard tie book bowl sink duck bike ship bat phone monitor spoon cup fork plant cook
    coach pilot groom nurse microwave ferry kayak canoe taxi board ram dove crowd bus bench clock raft crow purse tote
    barge sandwich ladle hound parent mother bottle hawk
""")
VERB_FORMS = _VERBS | {plural for verb in _VERBS for plural in plurals(verb)}
_OBJECT_OPENERS = word_set("a an the his her their its them him it himself herself themselves no")
_BEFORE_PREPOSITION_TO = word_set("next close closer due attached adjacent tied addition similar compared go going")
_SUBJECTS = SUBJECT_PRONOUNS - {"it", "you"}
_VERB_PHRASES = {"bear fruit", "bear witness", "bear resemblance", "bear in mind", "tie together", "sun sink"}


def is_verb(words: list[str], index: int, after_person: bool) -> bool:
    """For a word in `VERB_FORMS`: "to train", "bears a logo", "a man skis"."""
    word, before, after = words[index], words[index - 1], words[index + 1]
    if before in DETERMINERS or before in ADJECTIVES:
        return False
    if after_person or before in _SUBJECTS or (before in MODALS and words[index - 2] not in DETERMINERS):
        return True
    if before == "to" and word in _VERBS and words[index - 2] not in _BEFORE_PREPOSITION_TO:
        return True
    stem = word.removesuffix("s")
    if _VERB_PHRASES & {f"{before} {stem}", f"{stem} {after}", f"{stem} {after} {words[index + 2]}"}:
        return True
    # "the kitchen sink a man uses" is rare; "the tower bears a clock" is not.
    return after in _OBJECT_OPENERS and (word.endswith("s") or before in FUNCTION_WORDS or looks_plural(before))


def _ends_noun_phrase(words: list[str], index: int) -> bool:
    after = words[index + 1]
    if after in ("and", "or", ",", "&", "/"):
        return words[index + 2] not in ADJECTIVES and not _shares_a_noun(words, index)
    if after in FUNCTION_WORDS or after in AFTER_A_NOUN:
        return after != "one"
    return looks_plural(after) and determiner_of(words, index) in SINGULAR_DETERMINERS


def _shares_a_noun(words: list[str], index: int) -> bool:
    """ "a remote or isolated place", but not "an orange and sliced bananas" or "a remote, placed on a bed"."""
    other = index + 2 + words[index + 2].endswith("ly")
    if not looks_adjective(words[other]) or words[other] in AFTER_A_NOUN:
        return False
    noun = words[other + 1]
    if noun in (",", "and", "or"):
        return looks_adjective(words[other + 2]) and words[other + 3] not in FUNCTION_WORDS
    is_new_phrase = looks_plural(noun) and determiner_of(words, index) in SINGULAR_DETERMINERS
    return noun not in FUNCTION_WORDS and not is_new_phrase


def _is_counted_noun(words: list[str], index: int) -> bool:
    """ "a remote lies here", but not "a remote valley" or "the place is remote"."""
    return _ends_noun_phrase(words, index) and determiner_of(words, index) is not None


_FRUIT_PARTS = word_set("slice slices wedge wedges segment segments half halves peel peels rind fruit fruits")
_FRUIT = word_set("apple apples banana bananas grapes pear pears lemon lemons kiwi lime strawberries fruit fruits")
_SHADES = word_set("bright deep vibrant vivid warm pale dark light burnt soft neon fiery brilliant rich color colour")
_LINKS = word_set("and or , & / to")
_OF_FRUIT = word_set("slice slices piece pieces wedge wedges half segments")


def _neighbours(words: list[str], index: int) -> set[str]:
    """The words listed beside this one, as in "red, orange and pink"."""
    found = set()
    for step in (-1, 1):
        other = index + step
        while words[other] in _LINKS and abs(other - index) < 3:
            other += step
        found.add(words[other])
    return found


def _is_fruit(words: list[str], index: int) -> bool:
    before, after = words[index - 1], words[index + 1]
    if after in _FRUIT_PARTS or (before == "of" and words[index - 2] in _OF_FRUIT):
        return True
    if not _ends_noun_phrase(words, index) or (after in _LINKS and words[index + 3] in ("tree", "trees", "juice")):
        return False
    neighbours = _neighbours(words, index)
    if neighbours & COLOURS or (before in _SHADES and after not in AFTER_A_NOUN):
        return False
    is_bullet = before in ("\n", "-", ".") and after in ("\n", ".", ":")
    return is_bullet or bool(neighbours & _FRUIT) or before in ("sliced", "peeled") or _is_counted_noun(words, index)


def _are_fruit(words: list[str], index: int) -> bool:
    return not _neighbours(words, index) & COLOURS


_DEGREES = word_set("very more most less quite rather fairly somewhat relatively seemingly")
_PLACES = word_set("""
    area areas location locations place places region regions setting spot environment landscape terrain wilderness
    village town island valley countryside road beach forest desert field part
""")


def _is_table(words: list[str], index: int) -> bool:
    """Furniture, and not rows and columns."""
    is_of_data = words[index + 1] in _TABLE_LINKS and not _DATA.isdisjoint(words[index + 2 : index + 4])
    return not is_of_data and words[index - 1] not in _DATA


_TABLE_LINKS = word_set("of showing listing comparing summarizing summarising")
_DATA = word_set("""
    contents data figures numbers values results statistics prices rates scores elements information text rows columns
    periodic multiplication pivot comparison conversion lookup league statistical html markdown
""")


def _is_player(words: list[str], index: int) -> bool:
    """A person, and not a machine."""
    return words[index - 1] not in _MEDIA and words[index + 1] != "piano"


_MEDIA = word_set("""
    record vinyl lp cd dvd vcd vhs vcr ray bluray disc mp3 mp4 cassette tape track media multimedia music audio video
    stereo radio streaming portable digital
""")


def _is_remote_control(words: list[str], index: int) -> bool:
    before = words[index - 1]
    rest = takewhile(lambda word: word not in FUNCTION_WORDS or word in _LINKS, words[index + 1 : index + 6])
    if before in _DEGREES or not _PLACES.isdisjoint(rest):
        return False
    return (
        before in ("tv", "television", "wii", "\n", "-")
        or _is_counted_noun(words, index)
        or (before == "," and _ends_noun_phrase(words, index) and words[index - 2] not in ADJECTIVES)
    )


def _is_ball(words: list[str], index: int) -> bool:
    """ "throws a baseball", but not "plays baseball" or "a baseball diamond"."""
    return _is_counted_noun(words, index) and words[index - 1] not in ("playing", "plays", "play")


def _is_pair_of_people(words: list[str], index: int) -> bool:
    return words[index + 1] not in ("of", "more") and not (
        words[index - 1] == "a" and (looks_plural(words[index + 1]) and words[index + 2] in ("are", ".", "and"))
    )


def _is_group_of_people(words: list[str], index: int) -> bool:
    """In "a family of ducks" and "a crowd of people" the second noun says who is meant."""
    return words[index + 1] != "of" or words[index + 2] in DETERMINERS


def _is_standalone(words: list[str], index: int) -> bool:
    """ "an individual walks by", but not "individual slices"."""
    after = words[index + 1]
    return _ends_noun_phrase(words, index) or (
        determiner_of(words, index) is not None and (after.endswith("ing") or after in ("dressed", "seated"))
    )


def _is_restaurant_guest(words: list[str], index: int) -> bool:
    return looks_plural(words[index])


def _is_ski(words: list[str], index: int) -> bool:
    return _ends_noun_phrase(words, index) and (words[index - 1] in POSSESSIVES or _is_counted_noun(words, index))


_ALSO_ADJECTIVES = word_set("""
    individual male female human adult novel convertible sectional equestrian teen infant newborn feline canine bovine
    calico siamese husky mandarin cowboy pedestrian tourist passenger commuter pickup jet plant chicken
    patient resident
""")
# For each word with another sense, the test of whether it names its object here.
NOUN_TESTS: dict[str, Callable[[list[str], int], bool]] = {
    **dict.fromkeys(_ALSO_ADJECTIVES, _is_standalone),
    **dict.fromkeys(word_set("baseball football basketball volleyball softball"), _is_ball),
    **dict.fromkeys(word_set("family crowd"), _is_group_of_people),
    **dict.fromkeys(("player", "players"), _is_player),
    **dict.fromkeys(("table", "tables"), _is_table),
    "orange": _is_fruit,
    "oranges": _are_fruit,
    "remote": _is_remote_control,
    "couple": _is_pair_of_people,
    "diner": _is_restaurant_guest,
    "ski": _is_ski,
}
