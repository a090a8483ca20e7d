"""Closed classes of English words, and plurals."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PUNCTUATION = frozenset(".,;:!?()[]|/&\n—–-")
SINGULAR_DETERMINERS = word_set("a an one another each every this single")
POSSESSIVES = word_set("his her their its my your our 's")
DEFINITE = POSSESSIVES | word_set("the this these those")
PLURAL_DETERMINERS = word_set(
    "two three four five six seven eight nine ten several many some few multiple numerous various both these those"
)
DETERMINERS = SINGULAR_DETERMINERS | PLURAL_DETERMINERS | DEFINITE | {"any", "no"}
PREPOSITIONS = word_set("""
    aboard about above across after against along alongside amid among apart around as aside at atop before behind
    below beneath beside besides between beyond by despite down due during except for from in inside into like near
    next of off on onto opposite out outside over past through throughout to toward towards under underneath unlike up
    upon via with within without
""")
MODALS = word_set("can could may might must shall should will would cannot can't won't don't doesn't didn't")
AUXILIARIES = MODALS | word_set("am is are was were be been has have had do does did isn't aren't wasn't weren't")
CONNECTIVES = word_set("""
    and or nor but yet so because since although though while whereas when where which who whose that if unless until
    than then however instead only just there here also too
""")
SUBJECT_PRONOUNS = word_set("i you he she it we they who")
FUNCTION_WORDS = PUNCTUATION | DETERMINERS | PREPOSITIONS | AUXILIARIES | CONNECTIVES | SUBJECT_PRONOUNS
COLOURS = word_set("""
    red orange yellow green blue purple violet pink brown black white grey gray gold golden silver beige tan teal cream
    turquoise maroon navy amber crimson magenta reds yellows greens blues purples pinks browns golds
""")
ADJECTIVES = COLOURS | word_set("""
    big small large little tiny huge tall long old young new fluffy furry striped spotted shiny wooden plastic metal
    round bright dark modern vintage cute empty clean dirty other same second third
""")
# What follows a noun in a caption, and so shows that the noun was not describing another.
AFTER_A_NOUN = word_set("""
    sits sit sitting sat lies lie lying lay lays laying rests rest resting rested placed positioned located situated
    set left held kept cut sliced peeled stacked nestled perched hangs hanging rolls rolling rolled flies flying
    stands standing appears appear seems being visible nearby close present pointed aimed thrown tucked itself
    further farther closer
""")

_IRREGULAR = {
    "person": ("people", "persons"), "child": ("children",), "mouse": ("mice", "mouses"), "goose": ("geese",),
    "ox": ("oxen",), "foot": ("feet",), "tooth": ("teeth",), "louse": ("lice",), "die": ("dice",),
    "bus": ("buses", "busses"), "passerby": ("passersby",), "larva": ("larvae",), "antenna": ("antennae", "antennas"),
    "bacterium": ("bacteria",), "cactus": ("cacti", "cactuses"), "fungus": ("fungi",), "nucleus": ("nuclei",),
    "octopus": ("octopi", "octopuses"), "vertebra": ("vertebrae",),
}  # fmt: skip
UNCHANGED_IN_PLURAL = word_set("sheep cattle deer fish aircraft people police bison moose")


def plurals(noun: str) -> tuple[str, ...]:
    """Every spelling that the plural may have. A spare one does no harm, since nobody writes it."""
    if noun in _IRREGULAR:
        return _IRREGULAR[noun]
    for ending in ("person", "child", "mouse"):
        if noun.endswith(ending):
            return tuple(noun.removesuffix(ending) + plural for plural in _IRREGULAR[ending])
    if noun.endswith("man"):
        return noun[:-3] + "men", noun + "s"
    if noun.endswith(("s", "x", "z", "ch", "sh", "o")):
        return (noun + "es",) if noun.endswith("s") else (noun + "es", noun + "s")
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return (noun[:-1] + "ies",)
    if noun.endswith(("ife", "lf", "af", "rf")):
        return noun.removesuffix("e")[:-1] + "ves", noun + "s"
    return (noun + "s",)


def singulars(noun: str) -> tuple[str, ...]:
    """For a class that is named in the plural ("gloves"): the words whose plural it could be."""
    if not noun.endswith("s") or noun.endswith(("ss", "us", "is")) or noun in ("glasses", "shorts", "jeans", "pants"):
        return ()
    guesses = (noun[:-1], noun[:-2], noun[:-3] + "y", noun[:-3] + "f", noun[:-3] + "fe")
    return tuple(guess for guess in guesses if len(guess) > 2 and noun in plurals(guess))


def looks_plural(word: str) -> bool:
    if word in ("tennis", "sports"):
        return False
    return (word.endswith("s") and not word.endswith(("ss", "us", "'s"))) or word in _OTHER_PLURALS


_OTHER_PLURALS = UNCHANGED_IN_PLURAL | word_set("men women children mice geese oxen")


def looks_adjective(word: str) -> bool:
    return word in ADJECTIVES or word in _OF_PLACES or (len(word) > 5 and word.endswith(_ADJECTIVE_ENDINGS))


_ADJECTIVE_ENDINGS = ("ed", "ous", "ful", "less", "ive", "ic", "ish", "esque", "ant", "swept")
_OF_PLACES = word_set("""
    rural urban wild quiet calm serene tranquil barren desolate arid dry cold harsh natural pristine lonely vast open
    rocky sandy snowy grassy dusty hilly sunny coastal tropical inaccessible inhospitable less more very
""")


def determiner_of(words: list[str], first: int) -> str | None:
    """The determiner that opens the noun phrase of `words[first]`, past at most three adjectives."""
    for word in (words[first - 1], words[first - 2], words[first - 3], words[first - 4]):
        if word in DETERMINERS:
            return word
        if word in FUNCTION_WORDS:
            break
    return None
